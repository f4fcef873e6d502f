package fakedisk

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"syscall"
	"unsafe"

	"penstock/engine/disk"
)

// maxSend makes SendTo stop early on a long range, as sendfile may.
const maxSend = 256 << 10

type file struct {
	fs               *FS
	node             *node
	path             string
	writable, direct bool
	closed           bool
}

// Open implements [disk.FS].
func (f *FS) Open(path string, flags disk.Flags) (opened disk.File, err error) {
	create := flags&disk.Create != 0
	err = f.run(Call{Op: "Open", Path: path, Mutates: create}, func() error {
		s, err := f.findSlot(path)
		switch {
		case f.openFiles >= f.openLimit:
			return syscall.EMFILE
		case err != nil:
			return err
		case s.node() == nil && !create:
			return syscall.ENOENT
		case s.node() == nil:
			f.relink(link{s, newFile()})
		case s.node().isDir():
			return syscall.EISDIR
		}
		s.node().opened++
		f.openFiles++
		opened = &file{fs: f, node: s.node(), path: path, writable: flags&disk.Write != 0, direct: flags&disk.Direct != 0}
		return nil
	}, nil)
	return opened, err
}

// run is [FS.run] for a call on an open file.
func (f *file) run(c Call, do func() error, failed func()) error {
	c.Path = f.path
	return f.fs.run(c, func() (err error) {
		f.require(!f.closed, "used after Close")
		if c.Mutates && c.Op != "Sync" && !f.writable {
			return syscall.EBADF
		}
		f.fs.charge(f.node, func() { err = do() })
		return err
	}, func() {
		f.require(!f.closed, "used after Close")
		if failed != nil {
			f.fs.charge(f.node, failed)
		}
	})
}

func (f *file) require(ok bool, misuse string) {
	if !ok {
		panic(fmt.Sprintf("fakedisk: %s: %s", f.path, misuse))
	}
}

func (f *file) requireAligned(p []byte, at int64) {
	if f.direct && len(p) > 0 {
		address := uintptr(unsafe.Pointer(&p[0]))
		f.require(address%blockSize == 0 && len(p)%blockSize == 0 && at%blockSize == 0, "unaligned direct I/O")
	}
}

// Close gives the descriptor back even when it fails, as the real one does.
func (f *file) Close() error {
	err := f.run(Call{Op: "Close"}, func() error { return nil }, nil)
	f.fs.locked(func() {
		if !f.closed {
			f.closed = true
			f.fs.openFiles--
			f.fs.charge(f.node, func() { f.node.opened-- })
		}
	})
	return err
}

func (f *file) ReadAt(p []byte, at int64) (n int, err error) {
	err = f.run(Call{Op: "ReadAt", At: at, Length: int64(len(p))}, func() error {
		n, err = f.read(p, at)
		return err
	}, nil)
	return n, err
}

func (f *file) ReadCached(p []byte, at int64) (ok bool, err error) {
	err = f.run(Call{Op: "ReadCached", At: at, Length: int64(len(p))}, func() error {
		if f.fs.cold && !f.node.isWarm(at, int64(len(p))) {
			return nil
		}
		_, err := f.read(p, at)
		ok = err == nil
		return err
	}, nil)
	return ok, err
}

func (f *file) read(p []byte, at int64) (int, error) {
	f.requireAligned(p, at)
	f.heat(at, int64(len(p)))
	n := f.node.read(p, at, f.direct)
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (f *file) heat(at, length int64) {
	if f.fs.cold && !f.direct {
		f.node.heat(at, length)
	}
}

func (f *file) Resident(at, length int64) (n int64) {
	_ = f.run(Call{Op: "Resident", At: at, Length: length}, func() error {
		for n < length && (!f.fs.cold || f.node.isWarm(at+n, 1)) {
			n = min(blocksFor(at+n+1)*disk.BlockSize-at, length)
		}
		return nil
	}, nil)
	return n
}

func (f *file) Prefetch(at, length int64) error {
	return f.run(Call{Op: "Prefetch", At: at, Length: length}, func() error {
		f.heat(at, length)
		return nil
	}, nil)
}

func (f *file) Uncache(at, length int64) error {
	return f.run(Call{Op: "Uncache", At: at, Length: length}, func() error {
		for index := blocksFor(at); index < blocksFor(at+length); index++ {
			delete(f.node.warm, index)
			delete(f.node.stranded, index)
		}
		return nil
	}, nil)
}

func (f *file) SendTo(socket int, at int64, length int) (sent int, err error) {
	err = f.run(Call{Op: "SendTo", At: at, Length: int64(length)}, func() error {
		if length == 0 {
			return nil
		}
		p := make([]byte, min(length, maxSend))
		n, _ := f.read(p, at)
		if n == 0 {
			return io.ErrUnexpectedEOF
		}
		n, err := syscall.Write(socket, p[:n])
		sent = max(n, 0)
		return err
	}, nil)
	return sent, err
}

func (f *file) WriteAt(pieces [][]byte, at int64) error {
	for _, piece := range pieces {
		f.requireAligned(piece, at)
	}
	data := bytes.Join(pieces, nil)
	defer clear(pieces) // The interface allows it, so no caller may count on them.
	return f.run(Call{Op: "WriteAt", At: at, Length: int64(len(data)), Mutates: true},
		func() error { return f.write(data, at) },
		func() {
			part := f.fs.random.IntN(len(data) + 1)
			if f.direct {
				part -= part % blockSize
			}
			_ = f.write(data[:part], at) // The hook's error is the one to report.
		})
}

func (f *file) write(data []byte, at int64) error {
	clock, limit := f.fs.tick(), f.node.current.held+f.fs.freeBlocks()
	for len(data) > 0 {
		if f.node.current.get(at/blockSize) == nil && f.node.current.held == limit {
			return syscall.ENOSPC
		}
		n := min(int64(len(data)), blockSize-at%blockSize)
		f.node.write(data[:n], at, f.direct, clock)
		data, at = data[n:], at+n
	}
	return nil
}

func (f *file) Sync() error {
	called := f.fs.now()
	return f.run(Call{Op: "Sync", Mutates: true}, func() error {
		f.node.save(called)
		return nil
	}, f.node.strand)
}

func (f *file) Truncate(size int64) error {
	return f.run(Call{Op: "Truncate", Length: size, Mutates: true}, func() error {
		f.require(size >= f.node.current.size || len(f.node.mappings) == 0, "shrunk while mapped")
		f.node.truncate(size, f.fs.tick())
		return nil
	}, nil)
}

func (f *file) Allocate(size int64) error {
	return f.run(Call{Op: "Allocate", Length: size, Mutates: true}, func() error {
		if f.node.current.holes(size) > f.fs.freeBlocks() {
			return syscall.ENOSPC
		}
		f.node.change(change{kind: allocate, clock: f.fs.tick(), size: size})
		return nil
	}, nil)
}

func (f *file) Size() (size int64, err error) {
	err = f.run(Call{Op: "Size"}, func() error {
		size = f.node.current.size
		return nil
	}, nil)
	return size, err
}

func (f *file) Map(length int) (mapped disk.Mapping, err error) {
	err = f.run(Call{Op: "Map", Length: int64(length)}, func() error {
		f.require(int64(length) <= f.node.current.size, "mapped past the end")
		m := &mapping{file: f, view: make([]byte, length)}
		f.node.read(m.view, 0, false)
		f.node.mappings = append(f.node.mappings, m)
		f.fs.mappings++
		mapped = m
		return nil
	}, nil)
	return mapped, err
}

// mapping is a copy that writes keep up to date. It stays readable after a crash.
type mapping struct {
	file *file
	view []byte // Nil once closed.
}

func (m *mapping) Bytes() []byte {
	m.file.require(m.view != nil, "mapping used after Close")
	return m.view
}

func (m *mapping) Close() error {
	fs, n := m.file.fs, m.file.node
	fs.locked(func() {
		for i := range m.Bytes() {
			m.view[i] = 0xDB // A late reader sees garbage, where a real one would fault.
		}
		m.view = nil
		fs.mappings--
		fs.charge(n, func() { n.mappings = slices.DeleteFunc(n.mappings, func(o *mapping) bool { return o == m }) })
	})
	return nil
}
