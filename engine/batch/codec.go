package batch

import "fmt"

// Codec is the compression of a batch's records.
type Codec int8

// The codecs, numbered as in a batch's attributes.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

var codecNames = [...]string{"none", "gzip", "snappy", "lz4", "zstd"}

// String returns the name that a producer's compression.type gives the codec.
func (c Codec) String() string {
	if !c.known() {
		return fmt.Sprintf("codec %d", int8(c))
	}
	return codecNames[c]
}

func (c Codec) known() bool { return None <= c && c <= Zstd }
