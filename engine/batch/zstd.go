package batch

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
)

const (
	// zstdOneShotBytes is the most that is decompressed in one call, which is the faster way and needs no window.
	zstdOneShotBytes = 1 << 20
	// zstdMaxBlockBytes is the most that one block holds. The library decodes a block before it checks for room.
	zstdMaxBlockBytes = 128 << 10
)

// zstdDecoder yields a small batch whole and streams a large one. Every client reads on from one frame to the next.
type zstdDecoder struct {
	library   *zstd.Decoder
	whole     []byte // The output of the one-shot route, until it is yielded.
	streaming bool
	oversized bool
	in        bytes.Reader
}

func (d *zstdDecoder) open(body []byte, w *workspace) error {
	window, err := scanZstdFrames(body)
	if err != nil {
		return err
	}
	if d.library == nil {
		d.library, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true),
			zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxWindow(maxWindowBytes))
		if err != nil {
			return err
		}
	}
	room := zstdOneShotBytes
	if w.limit > 0 {
		room = min(room, int(w.limit)+zstdMaxBlockBytes)
	}
	if d.whole, err = d.library.DecodeAll(body, w.scratch(room)[:0]); err == nil {
		return nil
	}

	// Lack of room does not always show as ErrDecoderSizeExceeded, so only the stream can tell that a body is bad.
	if w.limit > 0 {
		return ErrHeavy
	}
	if err := w.reserve(window); err != nil {
		return err
	}
	d.streaming, d.oversized = true, w.oversized
	d.in.Reset(body)
	return d.library.Reset(&d.in)
}

func (d *zstdDecoder) next(w *workspace) ([]byte, error) {
	if d.streaming {
		return w.readChunk(d.library)
	}
	if len(d.whole) == 0 {
		return nil, io.EOF
	}
	chunk := d.whole
	d.whole = nil
	return chunk, nil
}

func (d *zstdDecoder) close() {
	if d.oversized {
		d.library.Close()
		d.library = nil
	}
	*d = zstdDecoder{library: d.library}
}

// scanZstdFrames checks that body is whole data frames and nothing else, and returns the largest window among them.
// The library alone would pass over skippable frames and a few stray bytes.
func scanZstdFrames(body []byte) (window int, err error) {
	for len(body) > 0 {
		var h zstd.Header
		if body, err = h.DecodeAndStrip(body); err != nil {
			return 0, err
		}
		if h.SingleSegment {
			h.WindowSize = h.FrameContentSize
		}
		switch {
		case h.Skippable:
			return 0, errors.New("a frame is of the skippable kind")
		case h.DictionaryID != 0:
			return 0, errors.New("a frame needs a dictionary")
		case h.WindowSize > maxWindowBytes:
			return 0, fmt.Errorf("a frame needs a window of %d bytes, and the most is %d; compress with a smaller one",
				h.WindowSize, maxWindowBytes)
		}
		size := zstdBlocksSize(body)
		if h.HasCheckSum {
			size += 4
		}
		if size > len(body) {
			return 0, io.ErrUnexpectedEOF
		}
		body, window = body[size:], max(window, int(h.WindowSize))
	}
	return window, nil
}

// zstdBlocksSize returns the size of a frame's blocks, which is above len(blocks) if they are cut short.
// A block's header is three little-endian bytes: a bit that marks the last, two of type, and 21 of size.
func zstdBlocksSize(blocks []byte) (size int) {
	const headerBytes, repeatedByte = 3, 1
	for size+headerBytes <= len(blocks) {
		header := int(blocks[size]) | int(blocks[size+1])<<8 | int(blocks[size+2])<<16
		if header>>1&3 == repeatedByte {
			size += headerBytes + 1
		} else {
			size += headerBytes + header>>3
		}
		if header&1 != 0 {
			return size
		}
	}
	return size + headerBytes
}
