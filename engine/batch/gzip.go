package batch

import (
	"bytes"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
)

// gzipDecoder streams one gzip member. librdkafka reads no further, so a second one is refused.
type gzipDecoder struct {
	in     bytes.Reader
	stream gzip.Reader
}

func (d *gzipDecoder) open(body []byte, _ *workspace) error {
	d.in.Reset(body)
	if err := d.stream.Reset(&d.in); err != nil {
		return err
	}
	d.stream.Multistream(false)
	return nil
}

func (d *gzipDecoder) next(w *workspace) ([]byte, error) {
	chunk, err := w.readChunk(&d.stream)
	if errors.Is(err, io.EOF) && d.in.Len() > 0 {
		return nil, errors.New("bytes follow the first member")
	}
	return chunk, err
}

func (d *gzipDecoder) close() { d.in.Reset(nil) }
