package wire

import (
	"bytes"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func FuzzHeaderAsKmsgWritesIt(f *testing.F) {
	f.Add(uint8(8), int32(1), "")
	f.Add(uint8(9), int32(-5), "a client")
	f.Fuzz(func(t *testing.T, version uint8, correlationID int32, clientID string) {
		req := &kmsg.MetadataRequest{Version: int16(version)}
		formatter := kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID[:min(len(clientID), MaxStringLen)]))
		frame := formatter.AppendRequest(nil, req, correlationID)[sizeLen:]

		h, body, err := ParseHeader(frame, 9)
		want := Header{Key: req.Key(), Version: req.Version, CorrelationID: correlationID, Flexible: req.IsFlexible()}
		if err != nil || h != want || !bytes.Equal(body, req.AppendTo(nil)) {
			t.Fatalf("got %+v, body %x, error %v; want %+v", h, body, err, want)
		}
		if _, _, err := ParseHeader(frame[:len(frame)-len(body)-1], 9); err == nil {
			t.Fatal("accepted a header without its last byte")
		}
	})
}

func TestHeaderWithNullClientIDAndTags(t *testing.T) {
	_, body, err := ParseHeader([]byte("\x00\x03\x00\x09\x00\x00\x00\x01\xff\xff\x01\x07\x02hibody"), 9)
	if err != nil || string(body) != "body" {
		t.Errorf("got body %q, error %v", body, err)
	}
}

func TestResponseHeader(t *testing.T) {
	for name, c := range map[string]struct {
		h    Header
		want string
	}{
		"plain":                {Header{Key: 3, CorrelationID: 7}, "\x00\x00\x00\x0e\x00\x00\x00\x07"},
		"flexible":             {Header{Key: 3, CorrelationID: 7, Flexible: true}, "\x00\x00\x00\x0f\x00\x00\x00\x07\x00"},
		"flexible ApiVersions": {Header{Key: 18, CorrelationID: 7, Flexible: true}, "\x00\x00\x00\x0e\x00\x00\x00\x07"},
	} {
		got := BeginResponse(nil, c.h)
		if EndResponse(got, 10); string(got) != c.want {
			t.Errorf("%s: got %x, want %x", name, got, c.want)
		}
	}
}
