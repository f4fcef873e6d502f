package batch

import (
	"encoding/binary"
	"errors"
	"math"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/snappy"
)

func allocatedBytes() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func wantAllocatesUnder(t *testing.T, ceiling uint64, work func()) {
	t.Helper()
	before := allocatedBytes()
	work()
	if allocated := allocatedBytes() - before; allocated >= ceiling {
		t.Fatalf("allocated %d bytes, want under %d", allocated, ceiling)
	}
}

func TestValidateAllocatesNothing(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("under the race detector, sync.Pool drops items at random")
	}
	for _, records := range []*Builder{events(1), events(150), bulky()} {
		for _, f := range framings {
			if f.codec == Gzip || strings.Contains(f.name, "skippable") {
				continue // Their libraries allocate.
			}
			b, rules := withBody(f.codec, records.count, f.wrap(records.records)), kafkaRules()
			rules.MaxBytes = len(b)
			if n := testing.AllocsPerRun(5, func() { must(Validate(b, rules, 0)) }); n != 0 {
				t.Errorf("%s, %d records: %v allocations", f.name, records.count, n)
			}
		}
	}
}

// bomb returns a valid batch of one record whose value is size zeros.
func bomb(codec Codec, size int) Batch {
	front := varints(0, 0, 0, -1, int64(size))
	c := must(openCompressor(nil, codec, 1, math.MaxInt))
	defer c.close()
	must(0, c.write(append(varints(int64(len(front)+size+1)), front...)))
	zeros := make([]byte, 1<<20)
	for left := size + 1; left > 0; left -= len(zeros) {
		must(0, c.write(zeros[:min(left, len(zeros))]))
	}
	return withBody(codec, 1, must(c.finish()))
}

func TestBombsCostLittleMemory(t *testing.T) {
	const size, ceiling = 16 << 20, 6 << 20
	for _, codec := range codecs[1:] {
		t.Run(codec.String(), func(t *testing.T) {
			b, rules := bomb(codec, size), kafkaRules()
			rules.MaxBytes = 2 << 20
			wantAllocatesUnder(t, ceiling, func() { wantAccepted(t, b, rules) })
			if _, err := Validate(b, rules, 2<<20); !errors.Is(err, ErrHeavy) {
				t.Errorf("with a limit: %v", err)
			}

			// The damage at the end must go unseen: the refusals have to come first.
			b[len(b)-1] ^= 0xFF
			b.seal()
			rules.MaxDecompressedBytes = 3 << 20
			wantAllocatesUnder(t, ceiling, func() { wantRefusal(t, b, rules, Invalid, "max.decompressed.message.bytes") })
			rules.MaxDecompressedBytes, rules.Recompress, rules.Codec = 2*size, true, None
			wantAllocatesUnder(t, 4*ceiling, func() { wantRefusal(t, b, rules, TooLarge, "compression.type") })
			wantAccepted(t, events(1).Build(Options{Codec: codec}), kafkaRules())
		})
	}
}

// withZstdWindow changes the window that a frame declares to 2^bits bytes.
func withZstdWindow(frame []byte, bits byte) []byte {
	frame[5] = (bits - 10) << 3
	return frame
}

func TestDeclaredSizesDriveNoAllocation(t *testing.T) {
	record := events(1).records
	padded := make([]byte, 7<<20)
	binary.PutUvarint(padded, maxWindowBytes+1)
	for name, p := range map[string]poison{
		"snappy length":           {Snappy, append(binary.AppendUvarint(nil, 100<<20), 0, 0), "claims"},
		"snappy length, credible": {Snappy, padded, "at once"},
		"xerial length":           {Snappy, []byte(xerialHeader + "\x7f\xff\xff\xff\x00"), "past the end"},
		"lz4 content size":        {LZ4, lz4Of([]byte{0x68, 0x70, 0, 0, 0, 0, 1, 0, 0, 0}, lz4BlockOf(record)), "declares"},
		"zstd window":             {Zstd, withZstdWindow(zstdStream(record), 28), "needs a window"},
		"zstd content size":       {Zstd, []byte("\x28\xb5\x2f\xfd\xa0\x00\x00\x00\x40\x01\x00\x00"), "needs a window"},
		"record length":           {Zstd, zstdFrame(varints(math.MaxInt32, 0, 0, 0, 1<<30)), "cut short"},
	} {
		t.Run(name, func(t *testing.T) {
			b, rules := withBody(p.codec, 1, p.body), kafkaRules()
			rules.MaxBytes = len(b)
			wantAllocatesUnder(t, uint64(len(b))+3<<20, func() { wantRefusal(t, b, rules, Invalid, p.mention) })
		})
	}
}

// Java declares the largest window at zstd's level 22, however small the batch.
func TestSmallBatchNeedsNoWindow(t *testing.T) {
	b := withBody(Zstd, 150, withZstdWindow(zstdStream(events(150).records), 27))
	wantAllocatesUnder(t, 3<<20, func() { must(Validate(b, kafkaRules(), 64<<10)) })
}

func TestOversizedPassesTakeTurnsAndKeepNothing(t *testing.T) {
	record := builderOf(Record{Value: make([]byte, pooledBytes)}).records
	for _, b := range []Batch{withBody(Snappy, 1, snappy.Encode(nil, record)), withBody(Zstd, 1, withZstdWindow(zstdStream(record), 24))} {
		d := must(openDecompressor(b, math.MaxInt64, 0))
		must(d.next())
		if oversizedTurn.TryLock() {
			t.Fatalf("%v: the pass did not take the turn", b.Codec())
		}
		if _, err := Validate(b, kafkaRules(), 1<<30); !errors.Is(err, ErrHeavy) {
			t.Errorf("%v: a pass with a limit must not wait, but gave %v", b.Codec(), err)
		}
		d.close()
		if d.buffer != nil || b.Codec() == Zstd && d.zstd.library != nil {
			t.Errorf("%v: oversized memory went back to the pool", b.Codec())
		}
		wantAccepted(t, b, kafkaRules())
	}
}
