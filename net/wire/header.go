// Package wire reads and writes the parts of Kafka's protocol that are too hot to allocate for: request and response
// headers, Produce and Fetch. What it decodes points into the frame and lives no longer than the frame does.
//
// A request follows its four-byte size:
//
//	0     2         4                8
//	+-----+---------+----------------+-----------+--------------------+------+
//	| key | version | correlation id | client id | tags (if flexible) | body |
//	+-----+---------+----------------+-----------+--------------------+------+
//
// A response, after its size, has the correlation id, tags if it is flexible, and the body.
package wire

import "encoding/binary"

const (
	sizeLen        = 4
	apiVersionsKey = 18
)

// Header is what a request says about itself.
type Header struct {
	Key           int16
	Version       int16
	CorrelationID int32
	Flexible      bool // The body has compact lengths and tagged fields.
}

// Peek returns the key and version at the front of a frame, or false if too little of it is there.
func Peek(head []byte) (key, version int16, ok bool) {
	r := NewReader(head, false)
	key, version = r.Int16(), r.Int16()
	return key, version, r.Err() == nil
}

// ParseHeader splits a frame, given without its size, into header and body. The header does not say whether it ends
// in tags, so the caller gives the first flexible version of the frame's API.
func ParseHeader(frame []byte, flexibleFrom int16) (Header, []byte, error) {
	r := NewReader(frame, false)
	h := Header{Key: r.Int16(), Version: r.Int16(), CorrelationID: r.Int32()}
	r.NullableString() // The client id keeps its two-byte length in flexible versions too.
	h.Flexible = h.Version >= flexibleFrom
	r.flexible = h.Flexible
	r.SkipTags()
	return h, r.rest, r.Err()
}

// BeginResponse appends the start of the response to h, leaving its size for EndResponse.
func BeginResponse(dst []byte, h Header) []byte {
	w := Writer{B: dst, Flexible: h.Flexible}
	w.Int32(0)
	w.Int32(h.CorrelationID)
	if h.Key != apiVersionsKey { // Its reader cannot know yet which versions we speak.
		w.NoTags()
	}
	return w.B
}

// EndResponse fills in the size of a response, given from its first byte to its last. spliced counts the bytes that
// belong to it but are sent from elsewhere.
func EndResponse(response []byte, spliced int) {
	binary.BigEndian.PutUint32(response, uint32(len(response)-sizeLen+spliced))
}
