package disk

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"
)

// file holds a raw descriptor. An os.File would add a lock and a poller registration, and has few of the calls we need.
type file struct {
	fd     int
	path   string
	direct bool
}

func (f *file) Close() error {
	fd := f.fd
	f.fd = -1 // A late call must fail, not reach whichever file gets the number next.
	return pathError("close", f.path, unix.Close(fd))
}

func (f *file) ReadAt(p []byte, at int64) (int, error) {
	done := 0
	for done < len(p) {
		n, err := unix.Pread(f.fd, p[done:], at+int64(done))
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return done, pathError("read", f.path, err)
		}
		done += n
		// A direct read that stops inside a block has met the end, and asking for the rest would be misaligned.
		if n == 0 || f.direct && done < len(p) && done%BlockSize != 0 {
			return done, io.EOF
		}
	}
	return done, nil
}

func (f *file) WriteAt(pieces [][]byte, at int64) error {
	for pieces = advance(pieces, 0); len(pieces) > 0; {
		n, err := writeSome(f.fd, pieces, at)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return pathError("write", f.path, err)
		case n == 0:
			return pathError("write", f.path, io.ErrShortWrite)
		}
		pieces, at = advance(pieces, n), at+int64(n)
	}
	return nil
}

// advance drops the first n bytes of pieces, and any empty pieces that then lead.
func advance(pieces [][]byte, n int) [][]byte {
	for len(pieces) > 0 && n >= len(pieces[0]) {
		n -= len(pieces[0])
		pieces = pieces[1:]
	}
	if n > 0 {
		pieces[0] = pieces[0][n:]
	}
	return pieces
}

func (f *file) Sync() error {
	return pathError("sync", f.path, retry(func() error { return syncData(f.fd) }))
}

func (f *file) Truncate(size int64) error {
	return pathError("truncate", f.path, retry(func() error { return unix.Ftruncate(f.fd, size) }))
}

func (f *file) Allocate(size int64) error {
	have, err := f.Size()
	if err != nil || size == 0 {
		return err
	}
	// A file system that cannot set space aside still gets a file of the right size.
	err = retry(func() error { return allocate(f.fd, size) })
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return pathError("allocate", f.path, err)
	}
	if have >= size || err == nil && allocateGrows {
		return nil
	}
	return f.Truncate(size)
}

func (f *file) Size() (int64, error) {
	var stat unix.Stat_t
	err := retry(func() error { return unix.Fstat(f.fd, &stat) })
	return stat.Size, pathError("stat", f.path, err)
}

func (f *file) ReadCached(p []byte, at int64) (bool, error) {
	for len(p) > 0 {
		n, err := readNoWait(f.fd, p, at)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case errors.Is(err, unix.EAGAIN):
			return false, nil
		case err != nil && !errors.Is(err, errors.ErrUnsupported):
			return false, pathError("read", f.path, err)
		case err != nil || n == 0:
			// The file system cannot tell, or this looks like the end, which Linux 5.9 and 5.10 also report falsely.
			_, err = f.ReadAt(p, at)
			return err == nil, err
		}
		p, at = p[n:], at+int64(n)
	}
	return true, nil
}

func (f *file) Resident(at, length int64) int64 { return resident(f.fd, at, length) }

func (f *file) Prefetch(at, length int64) error {
	for end := at + length; at < end; {
		n, err := discard(f.fd, at, int(min(end-at, 1<<30)))
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return pathError("read", f.path, err)
		case n == 0:
			return nil
		}
		at += int64(n)
	}
	return nil
}

// readAndDiscard is discard for where the kernel cannot drop the bytes itself.
func readAndDiscard(fd int, at int64, length int) (int, error) {
	return unix.Pread(fd, make([]byte, min(length, 256<<10)), at)
}

func (f *file) Uncache(at, length int64) error {
	if length == 0 { // To the kernel that would mean all the rest.
		return nil
	}
	return pathError("uncache", f.path, uncache(f.fd, at, length))
}

func (f *file) SendTo(socket int, at int64, length int) (int, error) {
	for length > 0 { // To macOS, a length of 0 means the whole file.
		n, err := unix.Sendfile(socket, f.fd, &at, length)
		switch {
		case err != nil && !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR):
			return 0, pathError("send", f.path, err)
		case n > 0: // macOS reports a partial send together with what cut it short.
			return n, nil
		case err == nil:
			return 0, pathError("send", f.path, io.ErrUnexpectedEOF)
		case errors.Is(err, unix.EAGAIN):
			return 0, unix.EAGAIN
		}
	}
	return 0, nil
}

func (f *file) Map(length int) (Mapping, error) {
	if length == 0 {
		return &mapping{}, nil
	}
	view, err := unix.Mmap(f.fd, 0, length, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, pathError("map", f.path, err)
	}
	return &mapping{view}, nil
}

type mapping struct{ view []byte }

func (m *mapping) Bytes() []byte { return m.view }

func (m *mapping) Close() error {
	if m.view == nil {
		return nil
	}
	view := m.view
	m.view = nil
	return unix.Munmap(view)
}
