package quorum

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

// maxList bounds every list in a message, since an item takes far more room in memory than on the wire.
const maxList = 1 << 16

var errMalformed = errors.New("a peer sent a malformed message")

// kinds has the type of each message at the position that is its first byte. Add only at the end.
var kinds = []reflect.Type{
	reflect.TypeFor[*raft.AppendEntriesRequest](), reflect.TypeFor[*raft.AppendEntriesResponse](),
	reflect.TypeFor[*raft.RequestVoteRequest](), reflect.TypeFor[*raft.RequestVoteResponse](),
	reflect.TypeFor[*raft.RequestPreVoteRequest](), reflect.TypeFor[*raft.RequestPreVoteResponse](),
	reflect.TypeFor[*raft.TimeoutNowRequest](), reflect.TypeFor[*raft.TimeoutNowResponse](),
	reflect.TypeFor[*installation](), reflect.TypeFor[*raft.InstallSnapshotResponse](),
	reflect.TypeFor[*greeting](), reflect.TypeFor[*standing](),
	reflect.TypeFor[*beat](), reflect.TypeFor[*echo](),
	reflect.TypeFor[*request](), reflect.TypeFor[*reply](),
	reflect.TypeFor[*checkpoint](), reflect.TypeFor[*commands](),
}

func encode(message any) []byte {
	c := coder{b: []byte{byte(slices.Index(kinds, reflect.TypeOf(message)))}}
	c.message(message)
	return c.b
}

// decode returns a message that aliases b.
func decode(b []byte) (any, error) {
	if len(b) == 0 || int(b[0]) >= len(kinds) {
		return nil, fmt.Errorf("%w: its kind is unknown; run the same release on every node", errMalformed)
	}
	message := reflect.New(kinds[b[0]].Elem()).Interface()
	c := coder{b: b[1:], decoding: true}
	if c.message(message); c.bad || len(c.b) > 0 {
		return nil, fmt.Errorf("%w: %T", errMalformed, message)
	}
	return message, nil
}

// coder writes fields or reads them, so that one description of a message serves both ways. A number is a zigzag
// varint, and a string or list is its length and then its contents. Writing never changes the fields.
type coder struct {
	b             []byte // What has been written, or what is left to read.
	decoding, bad bool
}

func (c *coder) message(message any) {
	if ours, ok := message.(interface{ code(*coder) }); ok {
		ours.code(c)
	} else {
		c.rpc(message)
	}
}

// require rejects what is being read unless ok.
func (c *coder) require(ok bool) {
	if c.decoding && !ok {
		c.b, c.bad = nil, true
	}
}

func number[T ~uint8 | ~int | ~int32 | ~int64 | ~uint64](c *coder, fields ...*T) {
	for _, field := range fields {
		if !c.decoding {
			c.b = binary.AppendVarint(c.b, int64(*field))
			continue
		}
		n, size := binary.Varint(c.b)
		*field, c.b = T(n), c.b[max(size, 0):]
		c.require(size > 0 && int64(*field) == n)
	}
}

// length codes n, which when read is at most the number of bytes left.
func (c *coder) length(n int) int {
	number(c, &n)
	if c.require(n >= 0 && n <= len(c.b)); c.bad {
		return 0
	}
	return n
}

func text[T ~string | ~[]byte](c *coder, fields ...*T) {
	for _, field := range fields {
		if n := c.length(len(*field)); !c.decoding {
			c.b = append(c.b, *field...)
		} else if n > 0 {
			*field, c.b = T(c.b[:n:n]), c.b[n:]
		}
	}
}

func list[T any](c *coder, items *[]T, code func(*T)) {
	n := c.length(len(*items))
	c.require(n <= maxList)
	for i := 0; i < n && !c.bad; i++ {
		if c.decoding {
			*items = append(*items, *new(T))
		}
		code(&(*items)[i])
	}
}

func (c *coder) flag(fields ...*bool) {
	for _, field := range fields {
		var n uint8
		if *field {
			n = 1
		}
		if number(c, &n); c.decoding {
			*field = n != 0
		}
	}
}

// time keeps milliseconds, and the zero time.
func (c *coder) time(fields ...*time.Time) {
	for _, field := range fields {
		var ms int64
		if !field.IsZero() {
			ms = field.UnixMilli()
		}
		if number(c, &ms); c.decoding && ms != 0 {
			*field = time.UnixMilli(ms)
		}
	}
}

func (c *coder) id(field *[16]byte) {
	b := field[:]
	if text(c, &b); c.decoding {
		copy(field[:], b)
	}
}
