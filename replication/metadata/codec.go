package metadata

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
)

// encoder writes the fields of commands and snapshots. A number is a zigzag varint, an id is its 16 bytes, and a
// string or list is its length and then its contents. Equal values give equal bytes.
type encoder struct{ b []byte }

func (e *encoder) int(n int64)         { e.b = binary.AppendVarint(e.b, n) }
func (e *encoder) int32(n int32)       { e.int(int64(n)) }
func (e *encoder) id(id TopicID)       { e.b = append(e.b, id[:]...) }
func (e *encoder) nodeIDs(ids []int32) { encodeList(e, ids, e.int32) }

func (e *encoder) string(s string) {
	e.int(int64(len(s)))
	e.b = append(e.b, s...)
}

func (e *encoder) configs(configs map[string]string) {
	encodeList(e, slices.Sorted(maps.Keys(configs)), func(key string) {
		e.string(key)
		e.string(configs[key])
	})
}

func (e *encoder) node(n *Node) {
	e.int32(n.ID)
	e.int(n.Epoch)
	e.string(n.Rack)
	encodeList(e, n.Endpoints, func(p Endpoint) {
		e.string(p.Listener)
		e.string(p.Host)
		e.int32(p.Port)
	})
	encodeList(e, n.Directories, e.string)
	e.string(n.PeerAddress)
	e.int32(int32(n.State))
	e.int32(n.Defaults.MinISR)
	e.bool(n.Defaults.Unclean)
	e.int(n.Served.Epoch)
	encodeList(e, n.Served.Directories, e.string)
}

func (e *encoder) bool(b bool) {
	if b {
		e.int(1)
	} else {
		e.int(0)
	}
}

func (e *encoder) member(m Member) {
	e.int32(m.Node)
	e.int(m.Epoch)
}

func (e *encoder) partitionID(id PartitionID) {
	e.id(id.Topic)
	e.int32(id.Index)
}

func encodeList[T any](e *encoder, list []T, encode func(T)) {
	e.int(int64(len(list)))
	for _, item := range list {
		encode(item)
	}
}

// decoder reads what encoder wrote. It keeps its first error and gives zeros from then on. Nothing aliases its input.
type decoder struct {
	b   []byte
	err error
	// lastIDs is the latest list of node ids. Equal lists in a row share memory.
	lastIDs []int32
}

// decodeSealed decodes a value that must fill the whole payload.
func decodeSealed[T any](sealed []byte, decode func(*decoder) T) (T, error) {
	var none T
	payload, err := Unseal(sealed)
	if err != nil {
		return none, err
	}
	d := &decoder{b: payload}
	value := decode(d)
	if len(d.b) > 0 {
		d.fail("it has bytes to spare")
	}
	if d.err != nil {
		return none, d.err
	}
	return value, nil
}

func (d *decoder) fail(reason string) {
	if d.err == nil {
		d.err = fmt.Errorf("%w: %s", ErrDamaged, reason)
	}
	d.b = nil
}

func (d *decoder) take(n int) []byte {
	if n > len(d.b) {
		d.fail("it is cut short")
		return nil
	}
	taken := d.b[:n]
	d.b = d.b[n:]
	return taken
}

func (d *decoder) int() int64 {
	n, size := binary.Varint(d.b)
	if size <= 0 {
		d.fail("a number is malformed")
		return 0
	}
	d.take(size)
	return n
}

func (d *decoder) int32() int32 {
	n := d.int()
	if n != int64(int32(n)) {
		d.fail("a number is out of range")
	}
	return int32(n)
}

// length reads the length of something whose every element takes at least a byte.
func (d *decoder) length() int {
	n := d.int()
	if n < 0 || n > int64(len(d.b)) {
		d.fail("a length is out of range")
		return 0
	}
	return int(n)
}

func (d *decoder) string() string { return string(d.take(d.length())) }

func (d *decoder) id() (id TopicID) {
	copy(id[:], d.take(len(id)))
	return id
}

func (d *decoder) nodeIDs() []int32 {
	if ids := decodeList(d, d.int32); !slices.Equal(ids, d.lastIDs) {
		d.lastIDs = ids
	}
	return d.lastIDs
}

func (d *decoder) configs() map[string]string {
	n := d.length()
	if n == 0 {
		return nil
	}
	configs := map[string]string{}
	for range n {
		key := d.string()
		configs[key] = d.string()
	}
	return configs
}

func (d *decoder) node() *Node {
	return &Node{
		ID: d.int32(), Epoch: d.int(), Rack: d.string(),
		Endpoints: decodeList(d, func() Endpoint {
			return Endpoint{Listener: d.string(), Host: d.string(), Port: d.int32()}
		}),
		Directories: decodeList(d, d.string), PeerAddress: d.string(), State: NodeState(d.int32()),
		Defaults: Policy{MinISR: d.int32(), Unclean: d.bool()},
		Served:   Footprint{Epoch: d.int(), Directories: decodeList(d, d.string)},
	}
}

func (d *decoder) bool() bool               { return d.int() != 0 }
func (d *decoder) member() Member           { return Member{Node: d.int32(), Epoch: d.int()} }
func (d *decoder) partitionID() PartitionID { return PartitionID{Topic: d.id(), Index: d.int32()} }

func decodeList[T any](d *decoder, decode func() T) []T {
	n := d.length()
	if n == 0 {
		return nil
	}
	list := make([]T, n)
	for i := range list {
		list[i] = decode()
	}
	return list
}
