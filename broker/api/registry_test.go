package api

import (
	"errors"
	"math"
	"net"
	"reflect"
	"runtime/metrics"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/net/peer"
	"penstock/net/wire"
)

// populate gives every string and array in a request some content, so that the fuzzer starts deep inside it.
func populate(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		v.SetString("name")
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		populate(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		populate(v.Index(0))
	case reflect.Struct:
		for _, field := range v.Fields() {
			if field.CanSet() {
				populate(field)
			}
		}
	default:
	}
}

// decodeFrame goes as far with a frame as the server does before it acts.
func decodeFrame(r registry, frame []byte) error {
	a, version, err := r.admit(frame, len(frame))
	if err != nil {
		return err
	}
	if a == &greeting {
		peer.Acceptor(func(peer.Hello) (func(net.Conn), error) { return nil, nil }).Answer(frame)
		return nil
	}
	h, body, err := wire.ParseHeader(frame, a.flexibleFrom)
	switch {
	case err != nil || !a.serves(version):
	case a.key == kmsg.Produce:
		err = new(wire.ProduceRequest).Decode(h, body)
	case a.key == kmsg.Fetch:
		_, err = wire.ParseFetch(h, body)
	default:
		_, err = decodeCold(h, body)
	}
	return err
}

func bytesAllocated() uint64 {
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64()
}

func FuzzRequestFrame(f *testing.F) {
	const perByte, slack = 128, 64 << 10

	apis := new(Server).apis()
	r := newRegistry(apis)
	for _, a := range apis {
		for version := a.min; version <= a.max; version++ {
			req := a.key.Request()
			populate(reflect.ValueOf(req).Elem())
			req.SetVersion(version)
			frame := kmsg.NewRequestFormatter().AppendRequest(nil, req, 1)[4:]
			if err := decodeFrame(r, frame); err != nil {
				f.Fatalf("%s version %d: %v", a.key.Name(), version, err)
			}
			f.Add(frame)
		}
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		least := uint64(math.MaxUint64)
		for range 3 { // The count is the whole process's and moves in steps, so only a repeated excess is the decoder's.
			before := bytesAllocated()
			_ = decodeFrame(r, frame)
			least = min(least, bytesAllocated()-before)
		}
		if least > uint64(perByte*len(frame)+slack) {
			t.Fatalf("decoding %d bytes allocated %d", len(frame), least)
		}
	})
}

func TestOverlongStringIsFoundAnywhereInAColdRequest(t *testing.T) {
	for length, want := range map[int]error{wire.MaxStringLen: nil, wire.MaxStringLen + 1: wire.ErrLongString} {
		req := &kmsg.CreateTopicsRequest{Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{
			{}, {Configs: []kmsg.CreateTopicsRequestTopicConfig{{}, {Value: new(strings.Repeat("x", length))}}},
		}}
		if _, err := decodeCold(wire.Header{Key: req.Key(), Version: 7}, req.AppendTo(nil)); !errors.Is(err, want) {
			t.Errorf("%d bytes: got %v, want %v", length, err, want)
		}
	}
}
