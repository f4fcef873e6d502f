package batch

import (
	"testing"

	"github.com/pierrec/lz4/v4"
)

func BenchmarkValidate(b *testing.B) {
	keyed := new(Builder)
	for range 150 {
		keyed.Add(Record{Timestamp: now, Key: make([]byte, 16), Value: make([]byte, 60), Headers: []Header{{"trace", make([]byte, 16)}}})
	}
	run := func(name string, records *Builder, codec Codec) {
		b.Run(name+"/"+codec.String(), func(b *testing.B) {
			batch, rules := records.Build(Options{Codec: codec}), kafkaRules()
			b.SetBytes(int64(len(records.records)))
			b.ReportAllocs()
			for b.Loop() {
				must(Validate(batch, rules, 0))
			}
		})
	}
	run("one", events(1), None)
	run("headers", keyed, None)
	for _, codec := range codecs {
		run("16KB", events(150), codec)
		run("1MB", events(9000), codec)
	}
}

// BenchmarkFloor is the work that BenchmarkValidate's 16 KB cases cannot avoid: the CRC and the bare decompression.
func BenchmarkFloor(b *testing.B) {
	const lz4BlockAt, lz4EndMarkBytes = 11, 4
	scratch := make([]byte, 1<<20)
	for _, codec := range []Codec{None, LZ4, Zstd} {
		b.Run(codec.String(), func(b *testing.B) {
			batch := events(150).Build(Options{Codec: codec})
			for body := batch.body(); b.Loop(); {
				must(0, batch.CheckCRC())
				switch codec {
				case LZ4:
					must(lz4.UncompressBlock(body[lz4BlockAt:len(body)-lz4EndMarkBytes], scratch))
				case Zstd:
					must(zstdReader.DecodeAll(body, scratch[:0]))
				default:
				}
			}
		})
	}
}
