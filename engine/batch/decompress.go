package batch

import (
	"errors"
	"fmt"
	"io"
	"sync"
)

const (
	// chunkBytes is how much a streaming decoder yields at a time.
	chunkBytes = 64 << 10
	// pooledBytes is the largest block or window that is kept for reuse. Only zstd's ultra levels and raw snappy
	// batches of unusual size need more.
	pooledBytes = 8 << 20
	// maxWindowBytes is the largest block or window of all. It is where libzstd, and so Java's consumer, gives up.
	maxWindowBytes = 128 << 20
)

// decoder yields the records of a compressed batch in chunks, which need not end where records do.
type decoder interface {
	open(body []byte, w *workspace) error
	// next returns a chunk that is valid until the next call, or io.EOF if the body ended where and as it should.
	next(w *workspace) ([]byte, error)
	// close drops all references to the body. It follows every open, also one that failed.
	close()
}

// decompressor is one pass over a compressed batch.
type decompressor struct {
	workspace
	codec   Codec
	decoder decoder

	gzip   gzipDecoder
	snappy snappyDecoder
	lz4    lz4Decoder
	zstd   zstdDecoder
}

var decompressors = sync.Pool{New: func() any { return new(decompressor) }}

// openDecompressor starts on the records of b, which must be whole and compressed. The caller must close it.
func openDecompressor(b Batch, maxBytes int64, limit int) (*decompressor, error) {
	d, _ := decompressors.Get().(*decompressor)
	d.workspace = workspace{buffer: d.buffer, maxBytes: maxBytes, limit: int64(limit)}
	switch d.codec = b.Codec(); d.codec {
	case Gzip:
		d.decoder = &d.gzip
	case Snappy:
		d.decoder = &d.snappy
	case LZ4:
		d.decoder = &d.lz4
	case Zstd:
		d.decoder = &d.zstd
	default:
		return nil, invalid("batch is compressed with unknown %v", d.codec)
	}
	if err := d.decoder.open(b.body(), &d.workspace); err != nil {
		defer d.close()
		return nil, d.explain(err)
	}
	return d, nil
}

// next returns the next chunk, or nil after the last.
func (d *decompressor) next() ([]byte, error) {
	chunk, err := d.decoder.next(&d.workspace)
	if err == nil {
		err = d.allow(len(chunk))
	}
	if err == io.EOF { //nolint:errorlint // Only a bare EOF is a clean end.
		return nil, nil
	}
	if err != nil {
		return nil, d.explain(err)
	}
	d.produced += int64(len(chunk))
	return chunk, nil
}

func (d *decompressor) explain(err error) error {
	if errors.Is(err, ErrHeavy) {
		return err
	}
	return invalid("cannot decompress the batch's %v records: %v", d.codec, err)
}

func (d *decompressor) close() {
	d.decoder.close()
	d.release()
	decompressors.Put(d)
}

// workspace gives a decoder its memory and holds it to the limits of a pass.
type workspace struct {
	buffer    []byte
	produced  int64
	maxBytes  int64 // Producing more makes the batch invalid.
	limit     int64 // If positive, producing more is ErrHeavy.
	oversized bool  // Whether this pass holds oversizedTurn.
}

// oversizedTurn lets one pass at a time use more than pooledBytes, so that their number cannot multiply maxWindowBytes.
var oversizedTurn sync.Mutex

// allow reports whether n more bytes may be produced.
func (w *workspace) allow(n int) error {
	switch total := w.produced + int64(n); {
	case total > w.maxBytes:
		return fmt.Errorf("they are above max.decompressed.message.bytes (%d); send smaller batches or raise the limit", w.maxBytes)
	case w.limit > 0 && total > w.limit:
		return ErrHeavy
	}
	return nil
}

// reserve obtains the right to hold n decompressed bytes at once. It may wait, but never in a pass with a limit.
func (w *workspace) reserve(n int) error {
	switch {
	case n > maxWindowBytes:
		return fmt.Errorf("they need %d bytes of memory at once, and the most is %d; send smaller batches", n, maxWindowBytes)
	case n <= pooledBytes || w.oversized:
		return nil
	case w.limit > 0:
		return ErrHeavy
	}
	oversizedTurn.Lock()
	w.oversized = true
	return nil
}

// block returns room for a block that is known to decompress to n bytes.
func (w *workspace) block(n int) ([]byte, error) {
	if err := w.allow(n); err != nil {
		return nil, err
	}
	if err := w.reserve(n); err != nil {
		return nil, err
	}
	return w.scratch(n), nil
}

// scratch returns n bytes, in place of any that it returned before.
func (w *workspace) scratch(n int) []byte {
	if n > len(w.buffer) {
		w.buffer = make([]byte, max(n, chunkBytes, min(2*len(w.buffer), pooledBytes)))
	}
	return w.buffer[:n:n]
}

// readChunk returns the next chunk of a stream.
func (w *workspace) readChunk(r io.Reader) ([]byte, error) {
	chunk := w.scratch(chunkBytes)
	for {
		// The streams repeat an error that came with bytes.
		if n, err := r.Read(chunk); n > 0 {
			return chunk[:n], nil
		} else if err != nil {
			return nil, err
		}
	}
}

func (w *workspace) release() {
	if w.oversized {
		w.buffer, w.oversized = nil, false
		oversizedTurn.Unlock()
	}
}
