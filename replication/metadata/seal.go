package metadata

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
)

// FormatVersion is the version of everything that is sealed: commands, snapshots and the Raft store's values.
const FormatVersion = 1

const versionSize, checksumSize = 2, 4

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Seal wraps payload for storage. The envelope is big-endian, and is the same in every version:
//
//	0         2           n-4                        n
//	+---------+-----------+--------------------------+
//	| version |  payload  | CRC-32C of all before it |
//	+---------+-----------+--------------------------+
func Seal(payload []byte) []byte {
	b := make([]byte, 0, versionSize+len(payload)+checksumSize)
	b = binary.BigEndian.AppendUint16(b, FormatVersion)
	b = append(b, payload...)
	return binary.BigEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

// Unseal returns the payload, which aliases sealed. Its errors wrap [ErrDamaged] or [ErrNewerFormat].
func Unseal(sealed []byte) ([]byte, error) {
	if len(sealed) < versionSize+checksumSize {
		return nil, fmt.Errorf("%w: it is cut short", ErrDamaged)
	}
	end := len(sealed) - checksumSize
	if crc32.Checksum(sealed[:end], castagnoli) != binary.BigEndian.Uint32(sealed[end:]) {
		return nil, fmt.Errorf("%w: its checksum is wrong", ErrDamaged)
	}
	if version := binary.BigEndian.Uint16(sealed); version > FormatVersion {
		return nil, fmt.Errorf("%w: its format is version %d, and this release reads up to %d",
			ErrNewerFormat, version, FormatVersion)
	}
	return sealed[versionSize:end], nil
}
