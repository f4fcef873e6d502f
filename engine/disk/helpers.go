package disk

import (
	"errors"
	iofs "io/fs"
	"path/filepath"
	"syscall"
	"unsafe"
)

// IsFull reports whether err means that a volume or a quota has no room left.
func IsFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// Aligned returns n zero bytes on Go's heap, placed as direct I/O needs them.
func Aligned(n int) []byte {
	b := make([]byte, n+BlockSize)
	skip := int(-uintptr(unsafe.Pointer(&b[0])) % BlockSize)
	return b[skip : skip+n : skip+n]
}

// MkdirAll makes a directory and any missing parents, durably.
//
// It syncs the name of a directory that exists too, since a process may have died between making and syncing it.
// Each level is durable before the next is made, so only the deepest one that exists can be in doubt.
func MkdirAll(fs FS, path string) error {
	path = filepath.Clean(path)
	parent := filepath.Dir(path)
	if _, err := fs.Space(path); err == nil {
		return ignoreForeign(fs.SyncDir(parent))
	} else if !errors.Is(err, iofs.ErrNotExist) || parent == path {
		return err
	}
	if err := MkdirAll(fs, parent); err != nil {
		return err
	}
	if err := fs.Mkdir(path); err != nil && !errors.Is(err, iofs.ErrExist) {
		return err
	}
	return fs.SyncDir(parent)
}

// ignoreForeign drops the errors of syncing a directory that we could not have changed: a closed or read-only one.
func ignoreForeign(err error) error {
	if errors.Is(err, iofs.ErrPermission) || errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EINVAL) {
		return nil
	}
	return err
}

// ReadFile returns all of a file.
func ReadFile(fs FS, path string) ([]byte, error) {
	f, err := fs.Open(path, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	data := make([]byte, size)
	if _, err := f.ReadAt(data, 0); err != nil {
		return nil, err
	}
	return data, nil
}

// Replace durably gives a file new contents. A crash leaves the old or the new, and perhaps a file path+".tmp".
func Replace(fs FS, path string, data []byte) error {
	temporary := path + ".tmp"
	f, err := fs.Open(temporary, Write|Create)
	if err != nil {
		return err
	}
	if err := errors.Join(overwrite(f, data), f.Close()); err != nil {
		_ = fs.Remove(temporary) // Only to give its space back: the next call would overwrite it.
		return err
	}
	if err := fs.Rename(temporary, path); err != nil {
		return err
	}
	return fs.SyncDir(filepath.Dir(path))
}

func overwrite(f File, data []byte) error {
	if err := f.Truncate(0); err != nil {
		return err
	}
	if err := f.WriteAt([][]byte{data}, 0); err != nil {
		return err
	}
	return f.Sync()
}
