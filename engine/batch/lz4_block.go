package batch

import (
	"errors"

	"github.com/pierrec/lz4/v4"
)

// An LZ4 block is a series of sequences, the last of which stops after its literals:
//
//	| token: literal length, match length | [more literal length] | literals | offset (2) | [more match length] |
//
// liblz4, which Java and librdkafka use, counts on two rules about a block's end that Go's decoder does not check.
const (
	lz4LastLiterals = 5  // A block with a match ends in at least this many literals.
	lz4MatchMargin  = 12 // No match starts closer than this to the frame's largest block size.

	lz4MinMatch = 4
	// lz4SmallBytes is the most that a block can hold and be clear of lz4MatchMargin in any frame.
	lz4SmallBytes = 64<<10 - lz4MatchMargin
)

var errLZ4Block = errors.New("a block is malformed")

// decodeLZ4Block returns the contents of a block. Writers fill every block but the last, so only that is likely small.
func decodeLZ4Block(block []byte, maxBytes int, last bool, w *workspace) ([]byte, error) {
	if last {
		if out, ok := decodeSmallLZ4Block(block, w); ok {
			return out, nil
		}
	}
	size, ok := measureLZ4Block(block, maxBytes)
	if !ok {
		return nil, errLZ4Block
	}
	out, err := w.block(size)
	if err != nil {
		return nil, err
	}
	if n, err := lz4.UncompressBlock(block, out); err != nil || n != size {
		return nil, errLZ4Block
	}
	return out, nil
}

// decodeSmallLZ4Block spares the usual batch the pass of measureLZ4Block, which parses it a second time.
// It decodes a copy whose last five bytes are 0xFF. As literals those are harmless, and are put right afterwards.
// As anything else they are a length that never ends or an offset beyond lz4SmallBytes, and decoding fails.
func decodeSmallLZ4Block(block []byte, w *workspace) (out []byte, ok bool) {
	if len(block) <= lz4LastLiterals || len(block) > lz4SmallBytes {
		return nil, false
	}
	out = w.scratch(lz4SmallBytes + len(block))
	out, probe := out[:lz4SmallBytes:lz4SmallBytes], out[lz4SmallBytes:]
	tail := copy(probe, block[:len(block)-lz4LastLiterals])
	copy(probe[tail:], "\xff\xff\xff\xff\xff")
	n, err := lz4.UncompressBlock(probe, out)
	if err != nil || n < lz4LastLiterals {
		return nil, false
	}
	copy(out[n-lz4LastLiterals:], block[tail:])
	return out[:n], true
}

// measureLZ4Block returns the size of a block's contents, and whether that is 1 to maxBytes and the block ends properly.
func measureLZ4Block(block []byte, maxBytes int) (size int, ok bool) {
	for at := 0; at < len(block); {
		token := int(block[at])
		var literals, match int
		literals, at = lz4Length(block, at+1, token>>4)
		at, size = at+literals, size+literals
		if at == len(block) {
			matchless := size == literals
			return size, size > 0 && size <= maxBytes && (matchless || literals >= lz4LastLiterals)
		}
		if size > maxBytes-lz4MatchMargin {
			break
		}
		match, at = lz4Length(block, at+2, token&0xF)
		size += lz4MinMatch + match
	}
	return 0, false
}

// lz4Length completes a length from a token with the bytes at block[at:]. If they run out, next is past the block's end.
func lz4Length(block []byte, at, nibble int) (length, next int) {
	if nibble < 0xF {
		return nibble, at
	}
	for length = nibble; at < len(block) && block[at] == 0xFF; at++ {
		length += 0xFF
	}
	if at < len(block) {
		length += int(block[at])
	}
	return length, at + 1
}
