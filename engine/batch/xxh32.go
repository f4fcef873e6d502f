package batch

import (
	"encoding/binary"
	"math/bits"
)

const (
	xxhPrime1 uint32 = 0x9E3779B1
	xxhPrime2 uint32 = 0x85EBCA77
	xxhPrime3 uint32 = 0xC2B2AE3D
	xxhPrime4 uint32 = 0x27D4EB2F
	xxhPrime5 uint32 = 0x165667B1

	xxhStripeBytes = 16
)

// xxh32 is the checksum of LZ4 frames, XXH32 with seed 0. The LZ4 library does not export its own.
type xxh32 struct {
	lanes   [4]uint32
	pending [xxhStripeBytes]byte // The first total%xxhStripeBytes are not yet in the lanes.
	total   uint64
}

func newXXH32() xxh32 {
	prime1 := xxhPrime1 // A variable, since the sums must wrap.
	return xxh32{lanes: [4]uint32{prime1 + xxhPrime2, xxhPrime2, 0, -prime1}}
}

func sumXXH32(p []byte) uint32 {
	h := newXXH32()
	h.write(p)
	return h.sum()
}

func (h *xxh32) write(p []byte) {
	held := int(h.total % xxhStripeBytes)
	h.total += uint64(len(p))
	if held > 0 {
		n := copy(h.pending[held:], p)
		h.mixStripes(h.pending[:held+n])
		p = p[n:]
	}
	copy(h.pending[:], h.mixStripes(p))
}

// mixStripes takes in the whole stripes of p and returns the rest.
func (h *xxh32) mixStripes(p []byte) []byte {
	a, b, c, d := h.lanes[0], h.lanes[1], h.lanes[2], h.lanes[3]
	for ; len(p) >= xxhStripeBytes; p = p[xxhStripeBytes:] {
		a, b, c, d = xxhRound(a, p[0:4]), xxhRound(b, p[4:8]), xxhRound(c, p[8:12]), xxhRound(d, p[12:16])
	}
	h.lanes = [4]uint32{a, b, c, d}
	return p
}

func xxhRound(lane uint32, word []byte) uint32 {
	return bits.RotateLeft32(lane+binary.LittleEndian.Uint32(word)*xxhPrime2, 13) * xxhPrime1
}

func (h *xxh32) sum() uint32 {
	sum := xxhPrime5
	if h.total >= xxhStripeBytes {
		sum = bits.RotateLeft32(h.lanes[0], 1) + bits.RotateLeft32(h.lanes[1], 7) +
			bits.RotateLeft32(h.lanes[2], 12) + bits.RotateLeft32(h.lanes[3], 18)
	}
	sum += uint32(h.total)
	rest := h.pending[:h.total%xxhStripeBytes]
	for ; len(rest) >= 4; rest = rest[4:] {
		sum = bits.RotateLeft32(sum+binary.LittleEndian.Uint32(rest)*xxhPrime3, 17) * xxhPrime4
	}
	for _, b := range rest {
		sum = bits.RotateLeft32(sum+uint32(b)*xxhPrime5, 11) * xxhPrime1
	}
	sum = (sum ^ sum>>15) * xxhPrime2
	sum = (sum ^ sum>>13) * xxhPrime3
	return sum ^ sum>>16
}
