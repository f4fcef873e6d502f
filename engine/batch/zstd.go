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
	zstdOneShotBytes = 2 << 20
	// zstdMaxBlockBytes is the most that one block holds.
	zstdMaxBlockBytes = 128 << 10
)

// zstdDecoder yields a small batch whole and streams a large one. Every client reads on from one frame to the next.
type zstdDecoder struct {
	library   *zstd.Decoder
	whole     []byte // The output of the one-shot route, until it is yielded.
	in        bytes.Reader
	streaming bool
	oversized bool
}

func (d *zstdDecoder) open(body []byte, w *workspace) error {
	var frames zstdFrames
	err := frames.scan(body)
	if err == nil && d.library == nil {
		d.library, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true),
			zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxWindow(maxWindowBytes))
	}
	if err != nil {
		return err
	}
	// The bound can be a block too high for any batch, so a limit is allowed that much slack.
	if w.limit > 0 && frames.bound > min(w.limit+zstdMaxBlockBytes, zstdOneShotBytes) {
		return ErrHeavy
	}
	if frames.bound <= zstdOneShotBytes {
		// The library takes its fastest path only with room to spare.
		d.whole, err = d.library.DecodeAll(body, w.scratch(int(frames.bound) + zstdMaxBlockBytes)[:0])
		return err
	}
	if err := w.reserve(frames.window); err != nil {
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
	} else if d.streaming {
		_ = d.library.Reset(nil) // An unfinished stream holds state that DecodeAll would wait for. This cannot fail.
	}
	*d = zstdDecoder{library: d.library}
}

// zstdFrames is what the headers of a body's frames and blocks tell of the cost of decompressing it.
type zstdFrames struct {
	window int   // The largest of any frame.
	bound  int64 // A valid body holds no more than this.
}

// scan also checks that body is whole frames and nothing else. The library would pass over a few stray bytes.
func (f *zstdFrames) scan(body []byte) (err error) {
	for len(body) > 0 {
		var h zstd.Header
		if body, err = h.DecodeAndStrip(body); err != nil {
			return err
		}
		size := int64(h.SkippableSize)
		if !h.Skippable {
			if size, err = f.add(&h, body); err != nil {
				return err
			}
		}
		if size > int64(len(body)) {
			return io.ErrUnexpectedEOF
		}
		body = body[size:]
	}
	return nil
}

// add counts a frame, given its header and what follows that, and returns how much of the latter is the frame's.
func (f *zstdFrames) add(h *zstd.Header, rest []byte) (size int64, err error) {
	window := h.WindowSize
	if h.SingleSegment {
		window = h.FrameContentSize
	}
	if window > maxWindowBytes {
		return 0, fmt.Errorf("a frame needs a window of %d bytes, and the most is %d; compress with a smaller one", window, maxWindowBytes)
	}
	if h.DictionaryID != 0 {
		return 0, errors.New("a frame needs a dictionary")
	}
	size, bound := measureZstdBlocks(rest)
	if h.HasFCS {
		bound = int64(min(uint64(bound), h.FrameContentSize))
	}
	if h.HasCheckSum {
		size += 4
	}
	f.window, f.bound = max(f.window, int(window)), f.bound+bound
	return size, nil
}

// measureZstdBlocks returns the size of a frame's blocks, which is above len(p) if they are cut short, and the most
// that they can hold. A block's header is three little-endian bytes: a bit that marks the last, two of type, 21 of length.
func measureZstdBlocks(p []byte) (size, bound int64) {
	const headerBytes, raw, repeatedByte = 3, 0, 1
	for size+headerBytes <= int64(len(p)) {
		header := int64(p[size]) | int64(p[size+1])<<8 | int64(p[size+2])<<16
		size += headerBytes
		switch length := header >> 3; header >> 1 & 3 {
		case raw:
			size, bound = size+length, bound+length
		case repeatedByte:
			size, bound = size+1, bound+length
		default:
			size, bound = size+length, bound+zstdMaxBlockBytes
		}
		if header&1 != 0 {
			return size, bound
		}
	}
	return size + headerBytes, bound
}
