package quorum

import (
	"errors"
	"io/fs"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
)

// faultyBackend keeps its data in memory, and lets a test fail or delay each write before it takes effect.
type faultyBackend struct {
	*raft.InmemStore
	before func() error
	writes int
}

func (b *faultyBackend) write(change func() error) error {
	b.writes++
	if err := b.before(); err != nil {
		return err
	}
	return change()
}

func (b *faultyBackend) Set(key, value []byte) error {
	return b.write(func() error { return b.InmemStore.Set(key, value) })
}

func (b *faultyBackend) StoreLogs(logs []*raft.Log) error {
	return b.write(func() error { return b.InmemStore.StoreLogs(logs) })
}

func (b *faultyBackend) DeleteRange(from, to uint64) error {
	return b.write(func() error { return b.InmemStore.DeleteRange(from, to) })
}

func (*faultyBackend) Close() error { return nil }

func faultyStore() (*store, *faultyBackend, chan error) {
	b := &faultyBackend{InmemStore: raft.NewInmemStore(), before: func() error { return nil }}
	failures := make(chan error, 10)
	return &store{backend: b, fail: func(err error) { failures <- err }}, b, failures
}

// crashAfter lets n more writes through.
func (b *faultyBackend) crashAfter(n int) {
	last := b.writes + n
	b.before = func() error {
		if b.writes > last {
			return syscall.EIO
		}
		return nil
	}
}

func TestAVoteIsStoredWholeOrNotAtAll(t *testing.T) {
	vote := func(s *store, term uint64, candidate string) error {
		return errors.Join(s.SetUint64([]byte(voteTermKey), term), s.Set([]byte(voteCandidateKey), []byte(candidate)))
	}
	for writes := range 3 {
		s, backend, _ := faultyStore()
		must(t, vote(s, 1, "old"))
		backend.crashAfter(writes)
		wantTerm, wantCandidate := uint64(2), "new"
		if vote(s, 2, "new") != nil {
			wantTerm, wantCandidate = 1, "old"
		}

		restarted := &store{backend: backend}
		must(t, restarted.readMember())
		term, _ := restarted.GetUint64([]byte(voteTermKey))
		candidate, _ := restarted.Get([]byte(voteCandidateKey))
		if term != wantTerm || string(candidate) != wantCandidate {
			t.Errorf("after %d writes, the vote is for %q in term %d", writes, candidate, term)
		}
	}
}

func TestACrashInATruncationLeavesNoGap(t *testing.T) {
	for writes := range 3 {
		s, backend, _ := faultyStore()
		must(t, s.StoreLogs([]*raft.Log{{Index: 1}, {Index: 2}, {Index: 3}}))
		backend.crashAfter(writes)
		err := s.DeleteRange(2, 3)

		restarted := &store{backend: backend}
		must(t, restarted.readEnd())
		last, _ := restarted.LastIndex()
		if err == nil && last != 1 {
			t.Errorf("the log still ends at %d", last)
		}
		for index := uint64(1); index <= 3; index++ {
			if err := restarted.GetLog(index, new(raft.Log)); (err == nil) != (index <= last) {
				t.Errorf("after %d writes the log ends at %d, and entry %d gives %v", writes, last, index, err)
			}
		}
	}
}

func TestAFullDiskIsWaitedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, backend, failures := faultyStore()
		freed := time.Now().Add(fullPatience / 2)
		backend.before = func() error {
			if time.Now().Before(freed) {
				return &fs.PathError{Op: "write", Err: syscall.ENOSPC}
			}
			return nil
		}
		must(t, s.StoreLogs([]*raft.Log{{Index: 1}, {Index: 2}}))
		freed = time.Now().Add(time.Hour)
		must(t, s.DeleteRange(1, 1)) // Trimming can wait for another day.
		if len(failures) > 0 {
			t.Error(<-failures)
		}
	})
}

func TestAFailedWriteIsTheLast(t *testing.T) {
	for name, c := range map[string]struct {
		fault    func() error
		repeated bool
	}{
		"I/O error":     {fault: func() error { return &fs.PathError{Op: "write", Err: syscall.EIO} }},
		"full at sync":  {fault: func() error { return syscall.ENOSPC }},
		"full for good": {fault: func() error { return &fs.PathError{Op: "write", Err: syscall.ENOSPC} }, repeated: true},
		"panic":         {fault: func() error { panic("page 3 already freed") }},
		"hung":          {fault: func() error { time.Sleep(time.Hour); return nil }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, backend, failures := faultyStore()
				backend.before = c.fault
				err := s.StoreLog(&raft.Log{Index: 1})
				time.Sleep(2 * time.Hour) // Even the hung write ends.
				synctest.Wait()
				if err == nil || len(failures) != 1 || backend.writes > 1 != c.repeated {
					t.Errorf("%d writes led to %d reports, and the error %v", backend.writes, len(failures), err)
				}
				backend.before = func() error { return nil }
				must(t, s.SetUint64([]byte(termKey), 5)) // Raft would panic at an error.
				if s.Set([]byte(voteCandidateKey), nil) == nil || s.StoreLog(&raft.Log{Index: 1}) == nil {
					t.Error("the store took a vote or an entry afterwards")
				}
				must(t, s.Close())
			})
		})
	}
}
