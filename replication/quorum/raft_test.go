package quorum

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"penstock/net/peer"
	"penstock/replication/metadata"
)

// puppet is node 2 with no configuration, to which the test plays the leader.
type puppet struct{ *rig }

func newPuppet(t *testing.T) puppet {
	t.Helper()
	r := newRig(t, 1, 2)
	r.start(2)
	return puppet{r}
}

func tell[R any](p puppet, request any) *R {
	p.t.Helper()
	conn, err := p.dial(p.ctx(), addressOf(2), peer.Hello{Purpose: peer.Raft, Target: string(p.node(2).self.serverID())})
	must(p.t, err)
	l := newLink(p.ctx(), conn, maxFrame, 0)
	defer l.close()
	response, err := exchange[R](l, request)
	must(p.t, err)
	return response
}

var fromLeader = raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte("1:x"), Addr: []byte("1:x")}

// reserve is the command at an index, in a log where each takes one producer id.
func reserve(index uint64) []byte {
	return metadata.EncodeCommand(metadata.ReserveProducerIDs{First: int64(index) - 1, End: int64(index)})
}

// appending carries the entries after previous up to last, all of the leader's term.
func appending(term, previous, previousTerm, last, committed uint64) *raft.AppendEntriesRequest {
	m := &raft.AppendEntriesRequest{
		RPCHeader: fromLeader, Term: term, PrevLogEntry: previous, PrevLogTerm: previousTerm, LeaderCommitIndex: committed,
	}
	for index := previous + 1; index <= last; index++ {
		m.Entries = append(m.Entries, &raft.Log{Index: index, Term: term, Data: reserve(index)})
	}
	return m
}

func (p puppet) accepts(m *raft.AppendEntriesRequest) {
	p.t.Helper()
	if !tell[raft.AppendEntriesResponse](p, m).Success {
		p.t.Fatalf("the entries after %d are refused", m.PrevLogEntry)
	}
}

func snapshotAt(index, term uint64) *installation {
	image, _ := metadata.Empty().Apply(metadata.ReserveProducerIDs{End: int64(index)})
	var writer coder
	frozen{index: index, image: image}.checkpoint().code(&writer)
	return &installation{
		Term: term, Index: index, IndexTerm: term, Snapshot: writer.b, Configuration: raft.EncodeConfiguration(raft.Configuration{}),
	}
}

func (p puppet) installs(m *installation) {
	p.t.Helper()
	tell[raft.AppendEntriesResponse](p, appending(m.Term, 1000, m.Term, 0, 0)) // Brings the term.
	if !tell[raft.InstallSnapshotResponse](p, m).Success {
		p.t.Fatal("the snapshot is refused")
	}
}

func (p puppet) awaitApplied(index int64) {
	p.t.Helper()
	p.eventually("the commands are applied", func() bool { return p.node(2).Image().NextProducerID() == index })
}

func TestAHeartbeatIsAnsweredBesideAWriteAndChangesNothing(t *testing.T) {
	p := newPuppet(t)
	q := p.node(2)
	q.consensus.store.logMutex.Lock()
	defer q.consensus.store.logMutex.Unlock()
	go q.consensus.answer(appending(1, 0, 0, 1, 0)) //nolint:errcheck // It waits for the disk.
	p.eventually("Raft is writing", func() bool { leader, _ := raftOf(q).LeaderWithID(); return leader != "" })
	for term := range uint64(2) {
		p.accepts(appending(1+term, 0, 0, 0, 0))
	}
	if term := raftOf(q).CurrentTerm(); term != 1 {
		t.Errorf("the term became %d in the middle of a write", term)
	}
}

func TestADeposedLeadersEntriesAreNotCommitted(t *testing.T) {
	p := newPuppet(t)
	p.accepts(appending(1, 0, 0, 5, 0))
	p.accepts(appending(2, 2, 1, 0, 5)) // The new leader has other entries at 3 to 5.
	if committed := raftOf(p.node(2)).CommitIndex(); committed != 2 {
		t.Errorf("the log is committed up to %d", committed)
	}
}

func TestASnapshotReplacesALogThatContradictsIt(t *testing.T) {
	for name, last := range map[string]uint64{"shorter": 5, "longer": 15} {
		t.Run(name, func(t *testing.T) {
			p := newPuppet(t)
			p.accepts(appending(1, 0, 0, last, 0))
			p.installs(snapshotAt(10, 2))
			p.accepts(appending(2, 10, 2, 12, 12))
			p.awaitApplied(12)
			p.accepts(appending(2, 3, 2, 13, 13)) // From a leader that missed the answers.
			p.installs(snapshotAt(12, 2))
			if last := raftOf(p.node(2)).LastIndex(); last != 13 {
				t.Fatalf("a snapshot that the log agrees with cut it to %d", last)
			}
			p.stop(2)
			p.start(2)
			p.accepts(appending(2, 13, 2, 14, 14))
			p.awaitApplied(14)
		})
	}
}

func TestAnInstallationSurvivesACrashAtAnyWrite(t *testing.T) {
	for writes := range 5 {
		t.Run("", func(t *testing.T) {
			p := newPuppet(t)
			p.accepts(appending(1, 0, 0, uint64(5+10*(writes%2)), 0))
			self := p.node(2).self
			p.stop(2)

			d, err := loadDirectory(Options{Dir: p.dir(2), NodeID: 2}.withDefaults(), func(error) {})
			must(t, err)
			d.store.backend = &crashingBackend{backend: d.store.backend, writes: writes}
			if err := d.replaceLog(snapshotAt(10, 2)); (err == nil) != (writes == 4) {
				t.Fatalf("%d writes give %v", writes, err)
			}
			must(t, d.store.Close())

			if p.start(2); p.node(2).self != self {
				t.Fatal("the directory was taken for damaged")
			}
			p.installs(snapshotAt(10, 2))
			p.accepts(appending(2, 10, 2, 11, 11))
			p.awaitApplied(11)
		})
	}
}

func TestAnInstalledSnapshotCanBeTheOlderOne(t *testing.T) {
	p := newPuppet(t)
	p.installs(snapshotAt(10, 2))
	m := appending(2, 10, 2, 13, 13)
	m.Entries[0].Type, m.Entries[0].Data = raft.LogConfiguration, roster{{identity: newIdentity(1)}}.firstEntry().Data
	p.accepts(m)
	p.eventually("a snapshot is taken", func() bool { return raftOf(p.node(2)).Snapshot().Error() == nil })
	p.stop(2)
	edit(t, snapshotFiles(p.dir(2))[1], flip)
	if p.start(2); raftOf(p.node(2)).LastIndex() != 13 {
		t.Errorf("the log was cut to %d", raftOf(p.node(2)).LastIndex())
	}
}

// crashingBackend lets so many writes through.
type crashingBackend struct {
	backend
	writes int
}

func (b *crashingBackend) write(change func() error) error {
	if b.writes--; b.writes < 0 {
		return errors.New("crashed")
	}
	return change()
}

func (b *crashingBackend) Set(key, value []byte) error {
	return b.write(func() error { return b.backend.Set(key, value) })
}

func (b *crashingBackend) StoreLogs(logs []*raft.Log) error {
	return b.write(func() error { return b.backend.StoreLogs(logs) })
}

func (b *crashingBackend) DeleteRange(from, to uint64) error {
	return b.write(func() error { return b.backend.DeleteRange(from, to) })
}

func TestAVoterThatWasAwayIsSentASnapshot(t *testing.T) {
	r, leader, a, b := three(t)
	r.stop(a)
	for range 3 {
		r.commit(leader, 2)
		r.converge(leader, b)
		for _, id := range []int32{leader, b} {
			r.eventually("a snapshot is taken", func() bool { return raftOf(r.node(id)).Snapshot().Error() == nil })
		}
	}
	r.start(a)
	r.converge(leader, a)
	r.stop(leader)
	r.commit(a, 1)
	r.converge(a, b)
	if r.node(a).consensus.store.member.Installing == 0 {
		t.Error("the log was enough")
	}
}

func TestLogsAgreeAfterPartitionsUnderLoad(t *testing.T) {
	r, _, _, _ := three(t)
	r.start(10)
	ctx, cancel := context.WithCancel(r.ctx())
	var proposers sync.WaitGroup
	var granted sync.Map
	for _, id := range []int32{1, 2, 3, 10} {
		proposers.Go(func() {
			for q := r.node(id); sleep(ctx, 10*time.Millisecond); {
				first := q.Image().NextProducerID()
				block := metadata.ReserveProducerIDs{First: first, End: first + int64(id)}
				if verdicts, err := q.Propose(ctx, block); err == nil && verdicts[0] == nil {
					if other, twice := granted.Swap(first, id); twice {
						t.Errorf("nodes %d and %d were both granted the block at %d", id, other, first)
					}
				}
			}
		})
	}
	for range 3 {
		leader := r.leader(1, 2, 3)
		r.isolate(leader, true)
		r.leader(leader%3+1, (leader+1)%3+1)
		r.isolate(leader, false)
		r.commit(leader, 1)
	}
	cancel()
	proposers.Wait()
	r.commit(10, 1)
	r.converge(1, 2, 3, 10)
	for index, last := uint64(1), raftOf(r.node(1)).LastIndex(); index <= last; index++ {
		var held []*raft.Log
		for _, id := range []int32{1, 2, 3} {
			if e, err := r.node(id).consensus.store.readEntry(index); err == nil {
				held = append(held, e)
			}
		}
		if slices.ContainsFunc(held, func(e *raft.Log) bool { return e.Term != held[0].Term || !bytes.Equal(e.Data, held[0].Data) }) {
			t.Fatalf("the logs differ at %d", index)
		}
	}
}

func TestALeaderWhoseDiskFailsMakesWay(t *testing.T) {
	r, leader, a, _ := three(t)
	must(t, r.node(leader).consensus.store.backend.Close())
	r.commit(a, 1)
	r.eventually("the failure is reported", func() bool { return len(r.node(leader).Failed()) > 0 })
}

func TestANewLeaderActsOnlyOnceItHasAppliedTheLog(t *testing.T) {
	r, leader, a, b := three(t)
	for _, id := range []int32{a, b} {
		r.node(id).machine.mutex.Lock()
	}
	_, _ = r.node(leader).Propose(r.ctx(), nextBlock(r.node(leader)))
	r.stop(leader)
	r.eventually("Raft has a leader", func() bool {
		return raftOf(r.node(a)).State() == raft.Leader || raftOf(r.node(b)).State() == raft.Leader
	})
	sleep(r.ctx(), raftTimeout/2)
	if r.leads(a) || r.leads(b) {
		t.Error("it acts on an old image")
	}
	for _, id := range []int32{a, b} {
		r.node(id).machine.mutex.Unlock()
	}
	r.commit(a, 1)
}

func TestALeaderThatWasCutOffWhileSteppingDownCanLeadAgain(t *testing.T) {
	r, old, a, b := three(t)
	r.isolate(old, true)
	r.node(old).StepDown(r.ctx())
	r.stop(old)
	r.commit(a, 1)
	r.isolate(old, false)
	r.start(old)

	// b misses an entry, so once a has gone, only old can win.
	r.stop(b)
	r.commit(old, 1)
	r.stop(a)
	r.start(b)
	r.leader(old)
	r.commit(b, 1)
	r.converge(old, b)
}

func TestANonVoterMakesNoMajority(t *testing.T) {
	r, leader, a, b := three(t)
	r.start(4)
	r.awaitSeat(leader, 4)
	r.isolate(a, true)
	r.isolate(b, true)
	if _, err := r.node(4).Propose(r.ctx(), nextBlock(r.node(4))); !errors.Is(err, ErrNotLeader) {
		t.Errorf("got %v", err)
	}
}

func TestAVoterThatIsCutOffLeavesTheTermAlone(t *testing.T) {
	r, _, a, _ := three(t)
	r.isolate(a, true)
	term := raftOf(r.node(a)).CurrentTerm()
	r.eventually("Raft's own timer has run out", func() bool { return raftOf(r.node(a)).State() == raft.Candidate })
	sleep(r.ctx(), raftTimeout/2)
	if now := raftOf(r.node(a)).CurrentTerm(); now != term {
		t.Errorf("its term went from %d to %d", term, now)
	}
}

func TestAnUnreadableCommandStaysOutOfTheLog(t *testing.T) {
	r, _, a, _ := three(t)
	if _, _, err := r.node(a).insist(r.ctx(), request{Operation: opPropose, Command: []byte("rot")}); !errors.Is(err, errBadCommand) {
		t.Fatalf("got %v", err)
	}
	r.commit(a, 1)
}
