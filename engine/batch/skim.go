package batch

const (
	// shortLimit is above every zigzag value of up to three bytes.
	shortLimit = 1 << 21
	// frontBytes covers a record as far as the key's length, if its varints are short.
	frontBytes = 16
	// nullLength is -1 in zigzag. Every other odd value is negative too, and no length.
	nullLength = 1
)

// skim passes the records at the front of the chunk that are whole, within the rules and written with varints of up to
// three bytes. It judges nothing: it stops at any other record and leaves that to checkNext.
//
// This is the broker's hottest loop. It works on zigzag values as they are, and makes no call for a record without headers.
func (c *recordChecker) skim() {
	chunk, at := c.chunk, 0
	offsetDelta := uint(c.index) << 1
	for at+frontBytes <= len(chunk) && offsetDelta < uint(c.count)<<1 {
		front := (*[frontBytes]byte)(chunk[at : at+frontBytes])
		length, i := shortVarint(front[:], 0)
		end := at + i + int(length>>1)
		timestampDelta, i := shortVarint(front[:], i+1)
		delta, i := shortVarint(front[:], i)
		key, i := shortVarint(front[:], i)
		if length|timestampDelta|delta|key >= shortLimit || length&1 != 0 || delta != offsetDelta {
			break
		}
		if key&1 != 0 && (key != nullLength || c.requireKeys) {
			break
		}
		i += at + int(key>>1)
		if end > len(chunk) || i+3 > len(chunk) {
			break
		}
		value, i := shortVarint(chunk, i)
		i += int(value >> 1)
		if i >= end || !isShortLength(value) {
			break
		}
		timestamp := c.baseTimestamp + unzigzag(uint64(timestampDelta))
		if timestamp < c.earliest || timestamp > c.latest {
			break
		}
		if (i != end-1 || chunk[i] != 0) && !skimHeaders(chunk[i:], end-i) {
			break
		}
		if timestamp > c.maxTimestamp {
			c.maxTimestamp = timestamp
		}
		at, offsetDelta = end, offsetDelta+2
	}
	c.chunk, c.index = chunk[at:], int32(offsetDelta>>1)
}

// skimHeaders reports whether the first size bytes of p are certainly a header count and that many headers.
func skimHeaders(p []byte, size int) bool {
	count := p[0]
	if count >= 0x80 || count&1 != 0 {
		return false
	}
	at := 1
	for field := range count { // In zigzag the count is doubled: a name and a value for each header.
		if at+3 > len(p) {
			return false
		}
		length, next := shortVarint(p, at)
		if !isShortLength(length) || length == nullLength && field&1 == 0 {
			return false
		}
		at = next + int(length>>1)
	}
	return at == size
}

// shortVarint reads a varint from the three bytes at p[at:]. One that is longer gives a value of shortLimit or more.
func shortVarint(p []byte, at int) (zigzag uint, next int) {
	zigzag = uint(p[at])
	if zigzag < 0x80 {
		return zigzag, at + 1
	}
	zigzag += uint(p[at+1])<<7 - 0x80
	if zigzag < 0x4000 {
		return zigzag, at + 2
	}
	return zigzag + uint(p[at+2])<<14 - 0x4000, at + 3
}

func isShortLength(zigzag uint) bool { return zigzag&^(shortLimit-2) == 0 || zigzag == nullLength }
