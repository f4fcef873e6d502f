package batch

import (
	"cmp"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// encoder is what the streaming writers of all codecs have in common.
type encoder interface {
	io.WriteCloser
	Reset(io.Writer)
}

// compressor turns a stream of records into the body of a new batch.
type compressor struct {
	codec   Codec
	level   int
	encoder encoder
	out     cappedBuffer
}

// compressors keeps encoders by codec, since their tables cost far more to make than to reset.
var compressors [Zstd + 1]sync.Pool

// openCompressor starts a batch of at most maxBytes, which it appends to header. The caller must close it.
func openCompressor(header Batch, codec Codec, level, maxBytes int) (*compressor, error) {
	if !codec.known() {
		return nil, fmt.Errorf("cannot compress with unknown %v", codec)
	}
	c, _ := compressors[codec].Get().(*compressor)
	if c == nil || c.level != level {
		e, err := newEncoder(codec, level)
		if err != nil {
			return nil, fmt.Errorf("cannot compress with %v at level %d: %w", codec, level, err)
		}
		c = &compressor{codec: codec, level: level, encoder: e}
	}
	c.out = cappedBuffer{bytes: header, maxBytes: maxBytes}
	c.encoder.Reset(&c.out)
	return c, nil
}

func (c *compressor) write(records []byte) error {
	_, err := c.encoder.Write(records)
	return cmp.Or(c.out.err, err)
}

// finish returns the new batch, which is yet to be sealed.
func (c *compressor) finish() (Batch, error) {
	err := c.encoder.Close()
	return c.out.bytes, cmp.Or(c.out.err, err)
}

func (c *compressor) close() {
	c.out = cappedBuffer{}
	compressors[c.codec].Put(c)
}

// newEncoder takes a level on Kafka's scale for the codec, or 0 for its default.
func newEncoder(codec Codec, level int) (encoder, error) {
	switch codec {
	case Gzip:
		return gzip.NewWriterLevel(nil, cmp.Or(level, gzip.DefaultCompression))
	case Snappy:
		return new(xerialEncoder), nil
	case LZ4:
		w := lz4.NewWriter(nil)
		return w, w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false),
			lz4.CompressionLevelOption(lz4Level(level)))
	case Zstd:
		// Each consumer must find memory for the window, so it stays small at every level.
		return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.EncoderLevelFromZstd(cmp.Or(level, 3))),
			zstd.WithWindowSize(1<<20), zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false))
	default:
		return new(plainEncoder), nil
	}
}

// lz4Level maps Kafka's levels, 1 to 17, to the library's nine. Kafka takes its default, 9, to mean the fast compressor.
func lz4Level(level int) lz4.CompressionLevel {
	if level <= 0 || level == 9 {
		return lz4.Fast
	}
	return min(lz4.Level1<<(min(level, 17)/2), lz4.Level9)
}

type plainEncoder struct{ io.Writer }

func (e *plainEncoder) Reset(w io.Writer) { e.Writer = w }
func (e *plainEncoder) Close() error      { return nil }

// cappedBuffer fails the first write that would take it past maxBytes, and all after it.
type cappedBuffer struct {
	bytes    []byte
	maxBytes int
	err      error
}

func (b *cappedBuffer) Write(p []byte) (int, error) {
	if b.err == nil && len(p) > b.maxBytes-len(b.bytes) {
		b.err = refuse(TooLarge, "with the topic's compression.type the batch is above max.message.bytes (%d); "+
			"send smaller batches or raise the limit", b.maxBytes)
	}
	if b.err != nil {
		return 0, b.err
	}
	b.bytes = append(b.bytes, p...)
	return len(p), nil
}
