package batch

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

const (
	now  = 1_800_000_000_000
	hour = 3_600_000

	skippableFrame = "\x50\x2a\x4d\x18\x01\x00\x00\x00x" // The same in LZ4 and zstd.
)

var codecs = []Codec{None, Gzip, Snappy, LZ4, Zstd}

// kafkaRules returns the rules of a topic with Kafka's defaults.
func kafkaRules() *Rules {
	return &Rules{MaxBytes: 1048588, MaxDecompressedBytes: math.MaxInt32, Now: now, MaxBeforeMs: math.MaxInt64, MaxAfterMs: hour}
}

func builderOf(records ...Record) *Builder {
	b := new(Builder)
	for _, r := range records {
		b.Add(r)
	}
	return b
}

func atTimes(timestamps ...int64) *Builder {
	b := new(Builder)
	for _, timestamp := range timestamps {
		b.Add(Record{Timestamp: timestamp, Key: []byte("key"), Value: []byte("a value long enough to be skimmed")})
	}
	return b
}

// bulky returns records of 2.4 MB in all, which every codec must stream. They repeat, to be quick to compress.
func bulky() *Builder {
	b, value := new(Builder), events(10).records
	for i := range 2200 {
		b.Add(Record{Timestamp: now + int64(i/50), Value: value})
	}
	return b
}

// events returns n records of 100 bytes that compress about as well as real ones.
func events(n int) *Builder {
	b, random := new(Builder), rand.New(rand.NewPCG(1, 2))
	for i := range n {
		value := fmt.Appendf(nil, `{"id":"%016x","user":%07d,"page":"/products/%04d","action":"view","session":"%010x"}`,
			random.Uint64(), random.IntN(1e7), random.IntN(1e4), random.Uint64()>>24)
		b.Add(Record{Timestamp: now + int64(i/50), Value: value[:100]})
	}
	return b
}

// withBody returns a sealed batch that declares count records at the present time, whatever body holds.
func withBody(codec Codec, count int32, body []byte) Batch {
	b := append(atTimes(now).Build(Options{})[:HeaderSize], body...)
	b.setAttributes(uint16(codec))
	b.putInt32(countAt, count)
	b.putInt32(lastOffsetDeltaAt, count-1)
	b.seal()
	return b
}

func varints(values ...int64) (p []byte) {
	for _, v := range values {
		p = binary.AppendVarint(p, v)
	}
	return p
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func blamed(e *Error) (indexes []int32) {
	for _, r := range e.Records {
		indexes = append(indexes, r.Index)
	}
	return indexes
}

// wantRefusal returns the indexes of the records that were blamed.
func wantRefusal(t *testing.T, b Batch, rules *Rules, kind Kind, mention string) (indexes []int32) {
	t.Helper()
	before := slices.Clone(b)
	_, err := Validate(b, rules, 0)
	refusal, ok := errors.AsType[*Error](err)
	if !ok || refusal.Kind != kind || !strings.Contains(refusal.Message, mention) {
		t.Fatalf("got %#v, want a refusal of kind %d that mentions %q", err, kind, mention)
	}
	if !bytes.Equal(b, before) {
		t.Fatal("the refused batch was changed")
	}
	return blamed(refusal)
}

func wantAccepted(t *testing.T, b Batch, rules *Rules) Batch {
	t.Helper()
	valid, err := Validate(b, rules, 0)
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(valid.CheckHeader(), valid.CheckCRC()); err != nil {
		t.Fatal(err)
	}
	return valid
}

// framing is one legal way to compress records.
type framing struct {
	name  string
	codec Codec
	wrap  func(records []byte) []byte
}

var framings = []framing{
	{"none", None, slices.Clone[[]byte]},
	{"gzip", Gzip, gzipMember},
	{"raw snappy", Snappy, func(p []byte) []byte { return snappy.Encode(nil, p) }},
	{"xerial snappy", Snappy, func(p []byte) []byte { return xerial(p, 32<<10) }},
	{"xerial snappy in crumbs", Snappy, func(p []byte) []byte { return xerial(p, 7+len(p)/500) }},
	{"lz4", LZ4, func(p []byte) []byte { return lz4Frame(p, lz4.ChecksumOption(false)) }},
	{"lz4 of 4 MiB blocks", LZ4, func(p []byte) []byte { return lz4Frame(p, lz4.BlockSizeOption(lz4.Block4Mb)) }},
	{"lz4 with every flag", LZ4, func(p []byte) []byte {
		return lz4Frame(p, lz4.BlockChecksumOption(true), lz4.SizeOption(uint64(len(p))))
	}},
	{"zstd", Zstd, zstdFrame},
	{"zstd without content size", Zstd, zstdStream},
	{"zstd after a skippable frame", Zstd, func(p []byte) []byte { return append([]byte(skippableFrame), zstdFrame(p)...) }},
	{"zstd in two frames", Zstd, func(p []byte) []byte { return append(zstdFrame(p[:len(p)/2]), zstdStream(p[len(p)/2:])...) }},
}

var (
	gzipWriter = must(gzip.NewWriterLevel(nil, gzip.BestSpeed))
	zstdWriter = must(zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest)))
	zstdReader = must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)))
)

type flushingEncoder interface {
	encoder
	Flush() error
}

func through(e flushingEncoder, p []byte) []byte {
	var out bytes.Buffer
	e.Reset(&out)
	must(e.Write(p))
	must(0, e.Flush()) // Or a short zstd stream would get its size written after all.
	must(0, e.Close())
	return out.Bytes()
}

func gzipMember(p []byte) []byte { return through(gzipWriter, p) }
func zstdStream(p []byte) []byte { return through(zstdWriter, p) }
func zstdFrame(p []byte) []byte  { return zstdWriter.EncodeAll(p, nil) }

func lz4Frame(p []byte, options ...lz4.Option) []byte {
	var out bytes.Buffer
	w := lz4.NewWriter(&out)
	must(0, w.Apply(append([]lz4.Option{lz4.BlockSizeOption(lz4.Block64Kb)}, options...)...))
	must(w.Write(p))
	must(0, w.Close())
	return out.Bytes()
}

func xerial(p []byte, blockBytes int) []byte {
	out := []byte(xerialHeader)
	for piece := range slices.Chunk(p, blockBytes) {
		block := snappy.Encode(nil, piece)
		out = append(binary.BigEndian.AppendUint32(out, uint32(len(block))), block...)
	}
	return out
}

// expand returns the records of b, decompressed by the libraries' own readers and nothing of this package.
func expand(b Batch) ([]byte, error) {
	body := []byte(b[HeaderSize:])
	switch b.Codec() {
	case Gzip:
		r, err := gzip.NewReader(bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		return io.ReadAll(r)
	case Snappy:
		if !bytes.HasPrefix(body, []byte(xerialMagic)) {
			return snappy.DecodeStrict(nil, body)
		}
		var records []byte
		for body = body[16:]; len(body) > 0; {
			end := 4 + binary.BigEndian.Uint32(body)
			records, body = append(records, must(snappy.DecodeStrict(nil, body[4:end]))...), body[end:]
		}
		return records, nil
	case LZ4:
		return io.ReadAll(lz4.NewReader(bytes.NewReader(body)))
	case Zstd:
		return zstdReader.DecodeAll(body, nil)
	default:
		return body, nil
	}
}
