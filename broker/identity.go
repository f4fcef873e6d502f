package broker

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path/filepath"

	"penstock/engine/disk"
)

// IdentityVersion is the format of the identity files that this release writes.
const IdentityVersion = 1

// identityFile says whose a directory is. It is text, so that an operator can read it:
//
//	penstock identity 1
//	cluster "5Xb0cAq3Qm2y1mZkq3Vw7g"
//	node 1
//	directory "N4XK2QH7ZB3V5TJ6WDYCMRLE2A"
//	epoch 7
//	unsynced ""
//	crc32c 1c291ca3
//
// Every version has the same first and last lines, and the checksum covers all the lines before it. The file is only
// ever replaced whole, so a crash leaves the old one or the new.
const identityFile = "penstock.identity"

const (
	identityHead  = "penstock identity %d\n"
	identityBody  = "cluster %q\nnode %d\ndirectory %q\nepoch %d\nunsynced %q\n"
	checksumBytes = len("crc32c 00000000\n")
)

var errDamagedIdentity = errors.New("is damaged; restore it from a backup, " +
	"or delete it and start once with penstock.recovery.accept.loss=true")

type identity struct {
	cluster   string // Empty until the node has registered with this directory. Until then it holds no records.
	node      int32
	directory string
	epoch     int64  // Of the node's last start that got as far as to serve from it. An old copy has an earlier one.
	unsynced  string // The machine's boot id, from before the first write that is not synced until a clean stop.
}

func (id identity) encode() []byte {
	return withChecksum(fmt.Appendf(nil, identityHead+identityBody, IdentityVersion, id.cluster, id.node, id.directory, id.epoch, id.unsynced))
}

func withChecksum(lines []byte) []byte {
	return fmt.Appendf(bytes.Clone(lines), "crc32c %08x\n", crc32.Checksum(lines, crc32.MakeTable(crc32.Castagnoli)))
}

func decodeIdentity(data []byte) (identity, error) {
	if len(data) < checksumBytes || !bytes.Equal(data, withChecksum(data[:len(data)-checksumBytes])) {
		return identity{}, errDamagedIdentity
	}
	var version int
	var id identity
	_, err := fmt.Sscanf(string(data), identityHead+identityBody, &version, &id.cluster, &id.node, &id.directory, &id.epoch, &id.unsynced)
	switch {
	case version > IdentityVersion:
		return identity{}, fmt.Errorf("has format %d, and this release reads up to %d; run the newer release that wrote it", version, IdentityVersion)
	case err != nil || id.directory == "":
		return identity{}, errDamagedIdentity
	}
	return id, nil
}

// readIdentity returns the zero identity for a directory that has none.
func readIdentity(files disk.FS, dir string) (identity, error) {
	path := filepath.Join(dir, identityFile)
	data, err := disk.ReadFile(files, path)
	if errors.Is(err, fs.ErrNotExist) {
		return identity{}, nil
	} else if err != nil {
		return identity{}, unusable(dir, err)
	}
	id, err := decodeIdentity(data)
	if err != nil {
		return identity{}, fmt.Errorf("%s %w", path, err)
	}
	return id, nil
}
