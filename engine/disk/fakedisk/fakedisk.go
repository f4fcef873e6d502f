// Package fakedisk is a [disk.FS] in memory that can lose power, fail, hang, fill up and rot.
//
// It promises no more than the interface does, so code that survives it does not lean on one file system's habits.
// Each file and directory is its synced state and a list of later changes. A sync applies those that were made before it
// was called; [FS.Crash] applies some of them.
//
// It panics on misuse that a real system would punish only sometimes: unaligned direct I/O, use after Close, shrinking a
// mapped file and mapping past the end.
package fakedisk

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"

	"penstock/engine/disk"
)

// ErrCrashed is what every call gives after [FS.Crash] or [FS.Kill].
var ErrCrashed = errors.New("the fake disk has crashed")

// Call describes a call that is about to be made.
type Call struct {
	Op         string // The method's name, such as "WriteAt" or "SyncDir".
	Path       string // For a file, the path that opened it. For Rename, the old one.
	At, Length int64  // For Truncate and Allocate, Length is the size.
	Mutates    bool   // Whether it can change what a crash leaves.
}

// FS is one volume. Relative paths start at its root. It is safe for concurrent use.
type FS struct {
	mu      sync.Mutex
	random  *rand.Rand
	hook    func(Call) error
	crashed bool
	clock   uint64 // Counts changes, so that a sync can leave out those made after it was called.

	root    *node
	unsaved []dirChange // Of all directories, oldest first, since a rename may span two.

	limits
	usedBlocks int64
	openFiles  int
	mappings   int
}

// limits are the settings that outlive a crash.
type limits struct {
	capacity  int64
	openLimit int
	cold      bool
}

var _ disk.FS = (*FS)(nil)

// New returns an empty volume of 1 TiB. The same seed and the same calls give the same faults.
func New(seed uint64) *FS {
	return &FS{
		random: rand.New(rand.NewPCG(seed, 0)),
		root:   newDir(),
		limits: limits{capacity: 1 << 40, openLimit: math.MaxInt},
	}
}

// SetHook has hook called before each call, with no lock held: it may block, or call Crash. An error from it fails the call.
//
// A write failed that way leaves a random part written. A failed Sync acts as on Linux: the file's unsynced bytes stay
// readable until Uncache, but no later Sync saves them unless their block is written again.
func (f *FS) SetHook(hook func(Call) error) { f.locked(func() { f.hook = hook }) }

// SetCapacity sets the size of the volume. Files take whole blocks, and a removed one keeps them while open or mapped.
func (f *FS) SetCapacity(bytes int64) { f.locked(func() { f.capacity = bytes }) }

// SetOpenLimit makes Open give EMFILE while n files are open. So do List and SyncDir, which need a descriptor too.
func (f *FS) SetOpenLimit(n int) { f.locked(func() { f.openLimit = n }) }

// SetCold empties the page cache, as far as ReadCached can tell: it fails until the range has been prefetched or read.
// On a volume that is not cold it always succeeds.
func (f *FS) SetCold(cold bool) {
	f.locked(func() {
		f.cold = cold
		f.root.walk("/", func(_ string, n *node) { clear(n.warm) })
	})
}

// OpenFiles counts the files that have not been closed.
func (f *FS) OpenFiles() (n int) {
	f.locked(func() { n = f.openFiles })
	return n
}

// Mappings counts the mappings that have not been closed.
func (f *FS) Mappings() (n int) {
	f.locked(func() { n = f.mappings })
	return n
}

// Paths returns the absolute path of every file, sorted.
func (f *FS) Paths() (paths []string) {
	f.locked(func() { f.root.walk("/", func(path string, _ *node) { paths = append(paths, path) }) })
	slices.Sort(paths)
	return paths
}

// FlipBit damages one byte of a file, on the device and in the cache alike. A second call repairs it.
func (f *FS) FlipBit(path string, at int64) {
	f.locked(func() {
		n, err := f.find(path)
		if err != nil || at < 0 || at >= n.current.size {
			panic("fakedisk: no such byte to flip in " + path)
		}
		f.charge(n, func() { n.flip(at) })
	})
}

func (f *FS) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

// run makes a call. Under the lock, it runs do, or failed (which may be nil) if the hook gave an error.
func (f *FS) run(c Call, do func() error, failed func()) (err error) {
	if hook := f.liveHook(); hook != nil {
		err = hook(c)
	}
	f.locked(func() {
		switch {
		case f.crashed:
			err = ErrCrashed
		case err == nil:
			err = do()
		case failed != nil:
			failed()
		}
	})
	if err == nil || errors.Is(err, io.EOF) || errors.Is(err, syscall.EAGAIN) {
		return err
	}
	return &fs.PathError{Op: c.Op, Path: c.Path, Err: err}
}

func (f *FS) liveHook() (hook func(Call) error) {
	f.locked(func() {
		if !f.crashed {
			hook = f.hook
		}
	})
	return hook
}

func (f *FS) now() (clock uint64) {
	f.locked(func() { clock = f.clock })
	return clock
}

func (f *FS) tick() uint64 {
	f.clock++
	return f.clock
}

func (f *FS) freeBlocks() int64 { return max(0, f.capacity/disk.BlockSize-f.usedBlocks) }

// charge runs edit, and accounts for the space that it makes n take or give back.
func (f *FS) charge(n *node, edit func()) {
	before := n.footprint()
	edit()
	f.usedBlocks += n.footprint() - before
}
