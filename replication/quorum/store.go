package quorum

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"penstock/engine/disk"
	"penstock/replication/metadata"
)

const (
	// writeDeadline is how long a write may take before the disk counts as hung.
	writeDeadline = 30 * time.Second
	// A write to a full disk is repeated every fullPause for fullPatience. The engine frees space sooner than that.
	fullPause, fullPatience = 50 * time.Millisecond, 10 * time.Second
)

var errOverdue = fmt.Errorf("the disk has not finished a write in %v; check the device", writeDeadline)

// backend is raft-boltdb's store, or a test's wrapping of it.
type backend interface {
	raft.LogStore
	raft.StableStore
	Close() error
}

// store is Raft's log store and stable store. To its backend it adds checksums, a vote that is written in one piece,
// deadlines, and errors in place of panics. After one write has failed it makes no other: a failed sync can leave
// pages marked clean, so a later success would prove nothing.
type store struct {
	backend backend
	fail    func(error) // Told of the write that failed.

	broken   atomic.Pointer[error]
	closing  atomic.Bool
	last     atomic.Uint64 // The log's last index.
	logMutex sync.Mutex    // Orders changes to the log with changes to last.

	// Only Raft's main goroutine uses these.
	member       member // As it is on disk.
	heldVoteTerm uint64 // Waits for the vote's candidate.
}

// load reads what the store keeps in memory.
func (s *store) load() error {
	if err := s.readMember(); err != nil {
		return err
	}
	return s.readEnd()
}

func (s *store) write(change func() error) error {
	if err := s.broken.Load(); err != nil {
		return *err
	}
	err := withDeadline(change)
	for giveUp := time.Now().Add(fullPatience); mayRepeat(err) && time.Now().Before(giveUp) && !s.closing.Load(); {
		time.Sleep(fullPause)
		err = withDeadline(change)
	}
	if err != nil {
		err = fmt.Errorf("cannot write %s: %w", storeName, err)
		if s.broken.CompareAndSwap(nil, &err) {
			s.fail(err)
		}
	}
	return err
}

// mayRepeat reports whether the disk refused a write for want of space. The same error from a sync is final.
func mayRepeat(err error) bool {
	call, ok := errors.AsType[*fs.PathError](err)
	return ok && call.Op == "write" && disk.IsFull(err)
}

func withDeadline(change func() error) error {
	done := make(chan error, 1)
	go func() { done <- guard(change) }()
	select {
	case err := <-done:
		return err
	case <-time.After(writeDeadline):
		return errOverdue
	}
}

// guard turns a panic, or a fault on the mapped file, into an error. That is how bbolt meets a damaged page.
func guard(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", metadata.ErrDamaged, cause)
		}
	}()
	return use()
}

func guarded[T any](read func() (T, error)) (value T, err error) {
	err = guard(func() error {
		value, err = read()
		return err
	})
	return value, err
}

// stopRetrying makes a write that is waiting for space give up.
func (s *store) stopRetrying() { s.closing.Store(true) }

func (s *store) Close() error {
	if err := s.broken.Load(); err != nil && errors.Is(*err, errOverdue) {
		go guard(s.backend.Close) //nolint:errcheck // It waits for the hung write, and nobody waits for it.
		return nil
	}
	return guard(s.backend.Close)
}
