package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	fileMode = 0o600
	dirMode  = 0o700
)

// OS is the operating system's file system.
var OS FS = osFS{}

type osFS struct{}

func (osFS) Open(path string, flags Flags) (File, error) {
	mode := unix.O_RDONLY
	if flags&Write != 0 {
		mode = unix.O_RDWR
	}
	if flags&Create != 0 {
		mode |= unix.O_CREAT
	}
	direct := flags&Direct != 0
	opener := open
	if direct {
		opener = openDirect
	}
	fd, err := opener(path, mode)
	if err != nil {
		return nil, pathError("open", path, err)
	}
	return &file{fd: fd, path: path, direct: direct}, nil
}

func (osFS) Mkdir(path string) error { return os.Mkdir(path, dirMode) }

func (osFS) SyncDir(path string) error {
	fd, err := open(path, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return pathError("open", path, err)
	}
	err = retry(func() error { return syncDir(fd) })
	return pathError("sync", path, errors.Join(err, unix.Close(fd)))
}

func (osFS) Rename(from, to string) error { return os.Rename(from, to) }

func (osFS) Remove(path string) error { return os.Remove(path) }

func (osFS) List(dir string) ([]Entry, error) {
	names, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, 0, len(names))
	for _, name := range names {
		info, err := os.Stat(filepath.Join(dir, name.Name()))
		switch {
		case errors.Is(err, fs.ErrNotExist): // Removed since the directory was read.
		case err != nil:
			return nil, err
		case info.IsDir():
			entries = append(entries, Entry{Name: name.Name(), Dir: true})
		default:
			entries = append(entries, Entry{Name: name.Name(), Size: info.Size()})
		}
	}
	return entries, nil
}

func (osFS) Space(path string) (Space, error) {
	var volume unix.Statfs_t
	if err := retry(func() error { return unix.Statfs(path, &volume) }); err != nil {
		return Space{}, pathError("statfs", path, err)
	}
	unit := blockUnit(&volume)
	return Space{Free: int64(volume.Bavail) * unit, Total: int64(volume.Blocks) * unit}, nil
}

func open(path string, mode int) (fd int, err error) {
	err = retry(func() error {
		fd, err = unix.Open(path, mode|unix.O_CLOEXEC, fileMode)
		return err
	})
	return fd, err
}

// retry repeats a call that a signal interrupted. Go's scheduler sends signals all the time.
func retry(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// pathError names the file that a call failed on. It passes nil through.
func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}
