package quorum

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"penstock/net/peer"
	"penstock/replication/metadata"
)

const testPatience = time.Minute

// rig runs nodes in one process, joined by pipes. Node n listens at "n:1".
type rig struct {
	t      *testing.T
	root   string
	voters []int32
	adjust func(*Options)

	mutex sync.Mutex
	nodes map[int32]*Quorum
	cut   map[int32]bool
	log   bytes.Buffer
}

func newRig(t *testing.T, voters ...int32) *rig {
	t.Helper()
	t.Parallel()
	return newSerialRig(t, voters...)
}

// newSerialRig suits a synctest bubble.
func newSerialRig(t *testing.T, voters ...int32) *rig {
	t.Helper()
	r := &rig{t: t, root: t.TempDir(), voters: voters, adjust: func(*Options) {}, nodes: map[int32]*Quorum{}, cut: map[int32]bool{}}
	t.Cleanup(func() {
		for id := range r.nodes {
			r.stop(id)
		}
		if t.Failed() {
			log := r.logged()
			t.Log(log[max(0, len(log)-8<<10):])
		}
	})
	return r
}

// three returns a running cluster of three voters, its leader, and the two others.
func three(t *testing.T) (r *rig, leader, a, b int32) {
	t.Helper()
	r = newRig(t, 1, 2, 3)
	r.start(1, 2, 3)
	r.commit(1, 1)
	r.converge(1, 2, 3)
	leader = r.leader(1, 2, 3)
	return r, leader, leader%3 + 1, (leader+1)%3 + 1
}

func addressOf(id int32) string    { return fmt.Sprintf("%d:1", id) }
func (r *rig) dir(id int32) string { return filepath.Join(r.root, fmt.Sprint(id)) }
func (r *rig) wipe(id int32)       { must(r.t, os.RemoveAll(r.dir(id))) }

// start makes controllers of ids below 10, and observers of the rest.
func (r *rig) start(ids ...int32) {
	r.t.Helper()
	for _, id := range ids {
		o := Options{
			Dir: r.dir(id), NodeID: id, Controller: id < 10, Address: addressOf(id), Dial: r.dial,
			Logger: slog.New(slog.NewTextHandler(r, nil)).With("on", id),
		}
		for _, voter := range r.voters {
			o.Voters = append(o.Voters, Voter{Node: voter, Address: addressOf(voter)})
		}
		r.adjust(&o)
		q, err := Open(o)
		must(r.t, err)
		r.mutex.Lock()
		r.nodes[id] = q
		r.mutex.Unlock()
	}
}

// byServers has nodes list addresses in place of voters.
func byServers(o *Options) {
	for _, v := range o.Voters {
		o.Servers = append(o.Servers, v.Address)
	}
	o.Voters = nil
}

func (r *rig) stop(ids ...int32) {
	for _, id := range ids {
		r.mutex.Lock()
		q := r.nodes[id]
		delete(r.nodes, id)
		r.mutex.Unlock()
		must(r.t, q.Close())
	}
}

func (r *rig) node(id int32) *Quorum {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.nodes[id]
}

// isolate holds up all traffic to and from a node, as a pause or a cut link does, or lets it go on.
func (r *rig) isolate(id int32, cut bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.cut[id] = cut
}

func (r *rig) parted(a, b int32) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.cut[a] || r.cut[b]
}

func (r *rig) Write(line []byte) (int, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.log.Write(line)
}

func (r *rig) logged() string {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.log.String()
}

func (r *rig) dial(ctx context.Context, address string, h peer.Hello) (net.Conn, error) {
	var to int32
	_, _ = fmt.Sscanf(address, "%d:", &to)
	for r.parted(h.Node, to) {
		if !sleep(ctx, 5*time.Millisecond) {
			return nil, ctx.Err()
		}
	}
	q := r.node(to)
	if q == nil || address != q.options.Address && address != fmt.Sprintf("%d:alias", to) {
		return nil, syscall.ECONNREFUSED
	}
	serve, err := q.Accept(h)
	if err != nil {
		return nil, fmt.Errorf("%w: %s", peer.ErrRefused, err.Error())
	}
	near, nearRelay := net.Pipe()
	far, farRelay := net.Pipe()
	go r.relay(nearRelay, farRelay, h.Node, to)
	go r.relay(farRelay, nearRelay, h.Node, to)
	go serve(far)
	return near, nil
}

// relay holds back bytes and closes alike while two nodes are parted. It has a buffer, as a socket does: a sender that
// blocked with the link's lock would stop a fake clock.
func (r *rig) relay(from, into net.Conn, a, b int32) {
	defer into.Close()
	queue := make(chan []byte, 1024)
	go func() {
		for buffer := make([]byte, 4<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				close(queue)
				return
			}
			queue <- bytes.Clone(buffer[:n])
		}
	}()
	for open := true; open; {
		var chunk []byte
		chunk, open = <-queue
		for r.parted(a, b) && r.t.Context().Err() == nil {
			time.Sleep(5 * time.Millisecond)
		}
		if open {
			_, _ = into.Write(chunk) // The other relay passes on a close.
		}
	}
}

func (r *rig) ctx() context.Context {
	ctx, cancel := context.WithTimeout(r.t.Context(), testPatience)
	r.t.Cleanup(cancel)
	return ctx
}

func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	for giveUp := time.Now().Add(testPatience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(giveUp) {
			r.t.Fatalf("it never happened that %s", what)
		}
	}
}

func (r *rig) leads(id int32) bool {
	_, leads := r.node(id).route.get().(*reign)
	return leads
}

func (r *rig) leader(among ...int32) int32 {
	r.t.Helper()
	var at int
	r.eventually("there is a leader", func() bool { at = slices.IndexFunc(among, r.leads); return at >= 0 })
	return among[at]
}

// propose repeats a command as the controller package does.
func (r *rig) propose(via int32, decide func(*Quorum) metadata.Command) []error {
	r.t.Helper()
	for q, ctx := r.node(via), r.ctx(); ; {
		_, err := q.CatchUp(ctx)
		must(r.t, err)
		if verdicts, err := q.Propose(ctx, decide(q)); !errors.Is(err, ErrNotLeader) {
			must(r.t, err)
			return verdicts
		}
	}
}

// commit takes at least n more producer ids.
func (r *rig) commit(via int32, n int) {
	r.t.Helper()
	for n > 0 {
		if r.propose(via, nextBlock)[0] == nil {
			n--
		}
	}
}

// converge waits until the nodes have the same image, and the controllers among them the same log.
func (r *rig) converge(ids ...int32) {
	r.t.Helper()
	first := r.node(ids[0])
	r.eventually("the nodes agree", func() bool {
		return !slices.ContainsFunc(ids, func(id int32) bool {
			q := r.node(id)
			if q.consensus != nil {
				last, err := first.consensus.store.readEntry(raftOf(first).LastIndex())
				if err != nil || raftOf(q).LastIndex() != last.Index || !q.consensus.store.holds(last.Index, last.Term) {
					return true
				}
			}
			return !bytes.Equal(q.Image().Snapshot(), first.Image().Snapshot())
		})
	})
}

// awaitVoters waits until the running nodes ids, with the directories that they have now, are the voters.
func (r *rig) awaitVoters(ids ...int32) {
	r.t.Helper()
	r.eventually(fmt.Sprint("the voters are ", ids), func() bool {
		status, err := r.node(ids[0]).Describe(r.ctx())
		return err == nil && slices.EqualFunc(status.Voters, ids, func(p Peer, id int32) bool {
			return p.Node == id && p.Directory == r.node(id).self.directoryID()
		})
	})
}

// wantNoLeader watches for as long as several rounds of elections take.
func (r *rig) wantNoLeader(ids ...int32) {
	r.t.Helper()
	for until := time.Now().Add(3 * raftTimeout); time.Now().Before(until); time.Sleep(5 * time.Millisecond) {
		if i := slices.IndexFunc(ids, r.leads); i >= 0 {
			r.t.Fatalf("node %d leads", ids[i])
		}
	}
}
