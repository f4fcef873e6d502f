package batch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// An LZ4 frame is little-endian. Its flags say which of the bracketed fields are present:
//
//	| magic (4) | flags | block size code | [content size (8)] | descriptor checksum |
//	| length (4) | block | [block checksum (4)] |  for each block
//	| 0 (4) | [content checksum (4)] |
const (
	lz4Magic = 0x184D2204

	lz4ContentChecksumFlag = 0x04
	lz4ContentSizeFlag     = 0x08
	lz4BlockChecksumFlag   = 0x10
	lz4OptionalFlags       = lz4ContentChecksumFlag | lz4ContentSizeFlag | lz4BlockChecksumFlag
	lz4RequiredFlags       = 0x60 // Version 1 with independent blocks: Java reads nothing else.

	lz4StoredBit = 1 << 31 // In a block's length: the block is not compressed.
)

// lz4Decoder yields the blocks of one frame. Java reads no further, so a second frame is refused.
type lz4Decoder struct {
	in            []byte
	flags         byte
	maxBlockBytes int
	contentSize   uint64
	content       xxh32
}

func (d *lz4Decoder) open(body []byte, _ *workspace) error {
	const flagsAt, sizeCodeAt, contentSizeAt = 4, 5, 6
	if len(body) <= contentSizeAt || binary.LittleEndian.Uint32(body) != lz4Magic {
		return errors.New("they do not start with a frame")
	}
	flags, sizeCode := body[flagsAt], body[sizeCodeAt]
	if flags&^lz4OptionalFlags != lz4RequiredFlags {
		return fmt.Errorf("the frame has flags %#x; it must be of version 1, with independent blocks and no dictionary", flags)
	}
	if sizeCode&^0x30 != 0x40 {
		return fmt.Errorf("the frame has block size code %#x", sizeCode)
	}
	*d = lz4Decoder{flags: flags, maxBlockBytes: 1 << (8 + 2*(sizeCode>>4)), content: newXXH32()}

	checksumAt := contentSizeAt
	if flags&lz4ContentSizeFlag != 0 {
		if checksumAt += 8; len(body) <= checksumAt {
			return io.ErrUnexpectedEOF
		}
		d.contentSize = binary.LittleEndian.Uint64(body[contentSizeAt:])
	}
	if body[checksumAt] != byte(sumXXH32(body[flagsAt:checksumAt])>>8) {
		return errors.New("the frame's descriptor does not match its checksum")
	}
	d.in = body[checksumAt+1:]
	return nil
}

func (d *lz4Decoder) next(w *workspace) ([]byte, error) {
	length, ok := d.word()
	if !ok {
		return nil, io.ErrUnexpectedEOF
	}
	if length == 0 {
		return nil, d.end(w.produced)
	}
	block, err := d.block(int(length &^ lz4StoredBit))
	if err == nil && length&lz4StoredBit == 0 {
		last := len(d.in) <= 8 // Only the end mark and a checksum fit.
		block, err = decodeLZ4Block(block, d.maxBlockBytes, last, w)
	}
	if err == nil && d.flags&lz4ContentChecksumFlag != 0 {
		d.content.write(block)
	}
	return block, err
}

func (d *lz4Decoder) block(size int) ([]byte, error) {
	// Java takes an empty stored block for the end of the frame.
	if size == 0 || size > min(d.maxBlockBytes, len(d.in)) {
		return nil, fmt.Errorf("a block has an impossible length of %d", size)
	}
	block := d.in[:size]
	d.in = d.in[size:]
	if d.flags&lz4BlockChecksumFlag != 0 && !d.checksumIs(sumXXH32(block)) {
		return nil, errors.New("a block does not match its checksum")
	}
	return block, nil
}

// end checks what follows the last block, and returns io.EOF if all is well.
func (d *lz4Decoder) end(produced int64) error {
	switch {
	case d.flags&lz4ContentSizeFlag != 0 && d.contentSize != uint64(produced):
		return fmt.Errorf("the frame declares %d bytes and holds %d", d.contentSize, produced)
	case d.flags&lz4ContentChecksumFlag != 0 && !d.checksumIs(d.content.sum()):
		return errors.New("the frame does not match its checksum")
	case len(d.in) > 0:
		return errors.New("bytes follow the first frame")
	}
	return io.EOF
}

func (d *lz4Decoder) checksumIs(want uint32) bool {
	got, ok := d.word()
	return ok && got == want
}

func (d *lz4Decoder) word() (uint32, bool) {
	if len(d.in) < 4 {
		return 0, false
	}
	word := binary.LittleEndian.Uint32(d.in)
	d.in = d.in[4:]
	return word, true
}

func (d *lz4Decoder) close() { d.in = nil }
