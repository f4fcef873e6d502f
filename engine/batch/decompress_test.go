package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/pierrec/lz4/v4"
)

func TestEveryFramingAtEverySize(t *testing.T) {
	noise := make([]byte, 200<<10)
	must(rand.NewChaCha8([32]byte{}).Read(noise))
	for _, records := range []*Builder{
		builderOf(Record{}), events(150), events(700), bulky(), builderOf(Record{Value: noise}),
	} {
		for _, f := range framings {
			rules := kafkaRules()
			rules.MaxBytes, rules.MaxDecompressedBytes = 3<<20, int64(len(records.records))
			b := wantAccepted(t, withBody(f.codec, records.count, f.wrap(records.records)), rules)
			if offset, _, ok, err := b.FirstAtOrAfter(b.MaxTimestamp()); !ok || offset != int64((records.count-1)/50*50) {
				t.Errorf("%s: the latest of %d records was found at %d, %v, %v", f.name, records.count, offset, ok, err)
			}
			if rules.MaxDecompressedBytes--; f.codec != None {
				wantRefusal(t, b, rules, Invalid, "max.decompressed.message.bytes")
			}
		}
	}
}

// The files are batches as Kafka stored them from each client, named <client>-<codec>.batch.
func TestBatchesOfRealClients(t *testing.T) {
	paths := must(filepath.Glob("testdata/*.batch"))
	if len(paths) == 0 {
		t.Fatal("no batches in testdata")
	}
	for _, path := range paths {
		b := Batch(must(os.ReadFile(path)))
		rules := kafkaRules()
		rules.Now = b.MaxTimestamp()
		if valid := wantAccepted(t, slices.Clone(b), rules); !bytes.Equal(valid, b) {
			t.Errorf("%s was changed", path)
		}
		if !strings.HasSuffix(path, "-"+b.Codec().String()+".batch") {
			t.Errorf("%s reads as %v", path, b.Codec())
		}
	}
}

func TestCutOrPaddedBodiesAreRefused(t *testing.T) {
	records := events(2).records
	for _, f := range framings {
		t.Run(f.name, func(t *testing.T) {
			body := f.wrap(records)
			for size := range body {
				wantRefusal(t, withBody(f.codec, 2, body[:size]), kafkaRules(), Invalid, "")
			}
			for padding := 1; padding < 24; padding++ {
				wantRefusal(t, withBody(f.codec, 2, append(body, make([]byte, padding)...)), kafkaRules(), Invalid, "")
			}
		})
	}
}

func flipped(p []byte, at int, bits byte) []byte {
	p = slices.Clone(p)
	p[(at+len(p))%len(p)] ^= bits
	return p
}

// lz4Of frames blocks under a descriptor, both as given.
func lz4Of(descriptor []byte, blocks ...[]byte) []byte {
	frame := append(binary.LittleEndian.AppendUint32(nil, lz4Magic), descriptor...)
	frame = append(frame, byte(sumXXH32(descriptor)>>8))
	for _, block := range blocks {
		frame = append(binary.LittleEndian.AppendUint32(frame, uint32(len(block))), block...)
	}
	return append(frame, 0, 0, 0, 0)
}

type poison struct {
	codec   Codec
	body    []byte
	mention string
}

// poisons returns bodies of one record, most of which some decoder reads, and each of which another does not.
func poisons() map[string]poison {
	record := builderOf(Record{Value: make([]byte, 100_000)}).records
	head, tail := record[:10], record[10:]
	small := builderOf(Record{Value: make([]byte, 16)}).records // Six bytes, then seventeen zeros.
	literals := append([]byte{0xF0, byte(len(small) - 15)}, small...)
	matchThen := func(n byte) []byte {
		return slices.Concat([]byte{0x7C - n}, small[:7], []byte{1, 0, n << 4}, make([]byte, n))
	}
	plain := []byte{lz4RequiredFlags, 0x40}
	checked := lz4Frame(record, lz4.BlockChecksumOption(true))
	return map[string]poison{
		"gzip of two members":  {Gzip, append(gzipMember(head), gzipMember(tail)...), "follow the first member"},
		"gzip reserved flag":   {Gzip, flipped(gzipMember(record), 3, 0x80), "header"},
		"gzip checksum":        {Gzip, flipped(gzipMember(record), -5, 1), "checksum"},
		"snappy extension":     {Snappy, slices.Concat([]byte{23, 6 << 2}, small[:7], []byte{4<<2 | 1, 1, 4<<2 | 1, 0}), "corrupt"},
		"snappy false length":  {Snappy, flipped(snappy.Encode(nil, record), 0, 1), "corrupt"},
		"xerial second header": {Snappy, append(xerial(head, 1<<15), xerial(tail, 1<<15)...), "past the end"},

		"lz4 of two frames":       {LZ4, append(lz4Frame(head), lz4Frame(tail)...), "follow the first frame"},
		"lz4 skippable frame":     {LZ4, append([]byte(skippableFrame), lz4Frame(record)...), "start with a frame"},
		"lz4 dependent blocks":    {LZ4, lz4Of([]byte{0x40, 0x40}, literals), "independent"},
		"lz4 reserved flag":       {LZ4, lz4Of([]byte{0x62, 0x40}, literals), "flags"},
		"lz4 block size code":     {LZ4, lz4Of([]byte{0x60, 0x30}, literals), "size code"},
		"lz4 descriptor checksum": {LZ4, flipped(checked, 6, 1), "descriptor"},
		"lz4 block checksum":      {LZ4, flipped(checked, -9, 1), "block does not match"},
		"lz4 content checksum":    {LZ4, flipped(checked, -1, 1), "frame does not match"},
		"lz4 false content size":  {LZ4, lz4Of([]byte{0x68, 0x40, 99, 0, 0, 0, 0, 0, 0, 0}, literals), "declares 99"},
		"lz4 empty stored block":  {LZ4, flipped(lz4Of(plain, nil, literals), 10, 0x80), "impossible length"},
		"lz4 empty block":         {LZ4, lz4Of(plain, []byte{0}, literals), "malformed"},
		"lz4 block above maximum": {LZ4, lz4Of(plain, lz4BlockOf(record)), "malformed"},
		"lz4 ending in a match":   {LZ4, lz4Of(plain, matchThen(0)[:10]), "malformed"},
		"lz4 four last literals":  {LZ4, lz4Of(plain, matchThen(4)), "malformed"},
		"lz4 match at the margin": {LZ4, lz4Of(plain, lateMatch(record[:64<<10]), lz4BlockOf(record[64<<10:])), "malformed"},

		"zstd checksum":           {Zstd, flipped(zstdFrame(record), -1, 1), "CRC"},
		"zstd false content size": {Zstd, flipped(zstdFrame(record), 5, 1), "size"},
		"zstd dictionary":         {Zstd, slices.Insert(flipped(zstdStream(record), 4, 1), 6, 7), "dictionary"},
	}
}

func lz4BlockOf(p []byte) []byte {
	block := make([]byte, lz4.CompressBlockBound(len(p)))
	return block[:must(lz4.CompressBlock(p, block, nil))]
}

// lateMatch encodes p, which must be zeros from its tenth byte, with a match that starts eleven bytes before its end.
func lateMatch(p []byte) []byte {
	more := len(p) - 10 - 11 - (lz4MinMatch + 0xF)
	first := slices.Concat([]byte{0xAF}, p[:10], []byte{1, 0}, bytes.Repeat([]byte{0xFF}, more/0xFF), []byte{byte(more % 0xFF)})
	return append(first, 0x02, 1, 0, 0x50, 0, 0, 0, 0, 0)
}

func TestBodiesThatWouldStopAConsumerAreRefused(t *testing.T) {
	for name, p := range poisons() {
		t.Run(name, func(t *testing.T) { wantRefusal(t, withBody(p.codec, 1, p.body), kafkaRules(), Invalid, p.mention) })
	}
}

func TestLZ4ContentChecksumSpansUnevenBlocks(t *testing.T) {
	records := events(3)
	for size := 1; size < 40; size++ {
		var body bytes.Buffer
		w := lz4.NewWriter(&body)
		must(0, w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.BlockChecksumOption(true)))
		for piece := range slices.Chunk(records.records, size) {
			must(w.Write(piece))
			must(0, w.Flush())
		}
		must(0, w.Close())
		wantAccepted(t, withBody(LZ4, records.count, body.Bytes()), kafkaRules())
	}
}

func TestRecompressBetweenAllCodecs(t *testing.T) {
	records := events(700)
	for _, from := range codecs {
		for _, to := range codecs {
			rules := kafkaRules()
			rules.Recompress, rules.Codec = true, to
			o := Options{Codec: from, ProducerID: 7, ProducerEpoch: 1, BaseSequence: 5, Transactional: true}
			b := records.Build(o)
			if _, err := Validate(b, rules, 1<<20); errors.Is(err, ErrHeavy) != (from != to) {
				t.Errorf("%v to %v with a limit: %v", from, to, err)
			}
			got := wantAccepted(t, wantAccepted(t, b, rules), kafkaRules())
			if got.Codec() != to || !got.Transactional() || !bytes.Equal(got[lastOffsetDeltaAt:HeaderSize], b[lastOffsetDeltaAt:HeaderSize]) {
				t.Errorf("%v to %v: header %x became %x", from, to, b[:HeaderSize], got[:HeaderSize])
			}
			if !bytes.Equal(must(expand(got)), records.records) || !bytes.Equal(b, records.Build(o)) {
				t.Errorf("%v to %v changed the records or its input", from, to)
			}
			wantRefusal(t, withBody(from, 701, b.body()), rules, Invalid, "missing")
		}
	}
}

func TestRecompressAtKafkasLevels(t *testing.T) {
	records := events(150)
	for codec, levels := range map[Codec][]int{Gzip: {1, -1, 9}, LZ4: {9, 1, 8, 10, 17}, Zstd: {-131072, 3, 22}} {
		var sizes []int
		for _, level := range levels {
			rules := kafkaRules()
			rules.Recompress, rules.Codec, rules.Level = true, codec, level
			b := wantAccepted(t, wantAccepted(t, records.Build(Options{}), rules), kafkaRules())
			sizes = append(sizes, len(b))
		}
		if slices.Min(sizes) == slices.Max(sizes) {
			t.Errorf("%v at levels %d gives sizes %d", codec, levels, sizes)
		}
	}
}

func TestRecompressChecksTheSizeAgain(t *testing.T) {
	for _, codec := range []Codec{None, Snappy, LZ4} {
		b, rules := events(700).Build(Options{Codec: Gzip}), kafkaRules()
		rules.Recompress, rules.Codec = true, codec
		rules.MaxBytes = len(wantAccepted(t, b, rules))
		wantAccepted(t, b, rules)
		rules.MaxBytes--
		wantRefusal(t, b, rules, TooLarge, "compression.type")
	}
}
