package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/snappy"
)

// librdkafka and franz-go send one raw snappy block. Java sends the framing of the xerial library, big-endian:
//
//	+-----------+---------+--------------------+--------+-------+--------+-------+--
//	| magic (8) | version | compatible version | length | block | length | block | ...
//	+-----------+---------+--------------------+--------+-------+--------+-------+--
const (
	xerialMagic      = "\x82SNAPPY\x00"
	xerialHeader     = xerialMagic + "\x00\x00\x00\x01\x00\x00\x00\x01"
	xerialBlockBytes = 32 << 10

	// snappyMaxRatio bounds what a block can hold: its densest element is three bytes that copy 64.
	snappyMaxRatio = 22
)

// snappyDecoder yields a block at a time.
type snappyDecoder struct {
	in     []byte
	framed bool
}

func (d *snappyDecoder) open(body []byte, _ *workspace) error {
	d.in, d.framed = body, bytes.HasPrefix(body, []byte(xerialMagic))
	if !d.framed {
		return nil
	}
	if len(body) < len(xerialHeader) {
		return io.ErrUnexpectedEOF
	}
	d.in = body[len(xerialHeader):]
	return nil
}

func (d *snappyDecoder) next(w *workspace) ([]byte, error) {
	block, err := d.nextBlock()
	if err != nil {
		return nil, err
	}
	size, err := snappy.DecodedLen(block)
	if err != nil {
		return nil, err
	}
	if size == 0 || size > snappyMaxRatio*len(block) {
		return nil, fmt.Errorf("a block of %d bytes claims to hold %d", len(block), size)
	}
	out, err := w.block(size)
	if err != nil {
		return nil, err
	}
	// The library's plain Decode also takes its own extensions to the format, which no other decoder reads.
	return snappy.DecodeStrict(out, block)
}

func (d *snappyDecoder) nextBlock() (block []byte, err error) {
	if len(d.in) == 0 {
		return nil, io.EOF
	}
	if !d.framed {
		block, d.in = d.in, nil
		return block, nil
	}
	if len(d.in) < 4 || int64(binary.BigEndian.Uint32(d.in)) > int64(len(d.in)-4) {
		return nil, errors.New("a block runs past the end of the batch")
	}
	end := 4 + int(binary.BigEndian.Uint32(d.in))
	block, d.in = d.in[4:end], d.in[end:]
	return block, nil
}

func (d *snappyDecoder) close() { d.in = nil }

// xerialEncoder writes framed snappy, which every client reads and which, unlike a raw block, can be streamed.
type xerialEncoder struct {
	w       io.Writer
	header  string // Empty once it is written.
	pending []byte // Less than a block.
	block   []byte
	framed  []byte
}

func (e *xerialEncoder) Reset(w io.Writer) { e.w, e.header, e.pending = w, xerialHeader, e.pending[:0] }

func (e *xerialEncoder) Write(p []byte) (int, error) {
	for done := 0; done < len(p); {
		n := min(len(p)-done, xerialBlockBytes-len(e.pending))
		e.pending = append(e.pending, p[done:done+n]...)
		done += n
		if len(e.pending) == xerialBlockBytes {
			if err := e.flush(); err != nil {
				return done, err
			}
		}
	}
	return len(p), nil
}

func (e *xerialEncoder) Close() error { return e.flush() }

func (e *xerialEncoder) flush() error {
	e.framed = append(e.framed[:0], e.header...)
	if len(e.pending) > 0 {
		e.block = snappy.Encode(e.block[:cap(e.block)], e.pending)
		e.framed = append(binary.BigEndian.AppendUint32(e.framed, uint32(len(e.block))), e.block...)
	}
	e.header, e.pending = "", e.pending[:0]
	_, err := e.w.Write(e.framed)
	return err
}
