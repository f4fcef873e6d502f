package replica

import (
	"cmp"
	"errors"
	"slices"
	"testing"
	"time"

	"penstock/engine/batch"
	"penstock/engine/producer"
	"penstock/replication/metadata"
)

const testLag = 30 * time.Second

// fakeLog has one record in each batch. Nothing is durable until a test says so.
type fakeLog struct {
	epochs                            []int32 // By offset, also below the origin.
	origin, start, committed, durable int64
	wantedStart                       int64
	err                               error
	repairable                        bool
	producers                         producer.Table
}

var budget = producer.NewBudget(1 << 20)

func (l *fakeLog) Err() error                         { return l.err }
func (l *fakeLog) Repairable() bool                   { return l.repairable }
func (l *fakeLog) Origin() int64                      { return l.origin }
func (l *fakeLog) Start() int64                       { return l.start }
func (l *fakeLog) Committed() int64                   { return l.committed }
func (l *fakeLog) Durable() int64                     { return l.durable }
func (l *fakeLog) End() int64                         { return int64(len(l.epochs)) }
func (l *fakeLog) SetCommitted(offset int64)          { l.committed = max(l.committed, offset) }
func (l *fakeLog) AdvanceStart(offset int64)          { l.wantedStart = offset }
func (l *fakeLog) ProducersAtOrigin() (int64, []byte) { return l.origin, []byte("producers") }

func (l *fakeLog) LastEpoch() int32 {
	if l.End() == l.origin {
		return NoEpoch
	}
	return l.epochs[l.End()-1]
}

func (l *fakeLog) EpochEnd(epoch int32) (nearest int32, end int64, known bool) {
	for nearest, end = epoch, l.origin; end < l.End() && l.epochs[end] <= epoch; end++ {
		nearest, known = l.epochs[end], true
	}
	return nearest, end, known
}

func (l *fakeLog) Append(b batch.Batch, epoch int32, now int64) (producer.Stored, error) {
	if original, duplicate, err := l.producers.Admit(b, budget, now); duplicate || err != nil {
		return original, err
	}
	b.SetBaseOffset(l.End())
	l.epochs = append(l.epochs, epoch)
	l.producers.Record(b, budget, now)
	return producer.Stored{BaseOffset: b.BaseOffset(), LastOffset: b.LastOffset()}, nil
}

// Replicate takes each byte for a record of that epoch.
func (l *fakeLog) Replicate(batches []byte, _ int32, _ int64) error {
	for _, epoch := range batches {
		l.epochs = append(l.epochs, int32(epoch))
	}
	return nil
}

// rig is a replica, and the node that it is on. The other nodes are played by the test.
type rig struct {
	*Replica
	t   *testing.T
	log *fakeLog

	self                           int32
	inactive                       []int32
	acceptsLoss, leaseless, silent bool
	subscriptions                  uint64
	subscribed                     map[int32]uint64
}

func (r *rig) ID() int32                       { return r.self }
func (r *rig) MaxLag() time.Duration           { return testLag }
func (r *rig) AcceptsLoss() bool               { return r.acceptsLoss }
func (r *rig) Admits(who metadata.Member) bool { return !slices.Contains(r.inactive, who.Node) }
func (r *rig) Leaseless() bool                 { return r.leaseless }
func (r *rig) Silent(int32) bool               { return r.silent }

// newRig returns one of three replicas, all in sync, that node 1 leads in epoch 10. Its log is durable.
func newRig(t *testing.T, self int32, epochs ...int32) *rig {
	r := &rig{t: t, self: self, log: &fakeLog{epochs: epochs, durable: int64(len(epochs))}, subscribed: map[int32]uint64{}}
	r.Replica = New(metadata.PartitionID{}, r, r.log)
	r.Update(&metadata.Partition{Leader: 1, LeaderEpoch: 10, MinISR: 2, Replicas: []int32{1, 2, 3}, ISR: []int32{1, 2, 3}})
	return r
}

func (r *rig) revise(change func(*metadata.Partition)) Effects {
	next := *r.state
	next.PartitionEpoch++
	change(&next)
	return r.Update(&next)
}

func (r *rig) setISR(nodes ...int32) Effects {
	return r.revise(func(p *metadata.Partition) { p.ISR = nodes })
}

func (r *rig) elect(leader int32) Effects {
	return r.revise(func(p *metadata.Partition) { p.Leader, p.LeaderEpoch = leader, p.LeaderEpoch+1 })
}

func (r *rig) electLossy(leader int32) Effects {
	return r.revise(func(p *metadata.Partition) {
		p.Leader, p.ISR, p.LeaderEpoch, p.LossyEpoch = leader, []int32{leader}, p.LeaderEpoch+1, p.LeaderEpoch+1
	})
}

func who(node int32) metadata.Member { return metadata.Member{Node: node, Epoch: 1} }

func (r *rig) request(lastEpoch int32, end int64) Request {
	r.subscriptions++
	return Request{Subscription: r.subscriptions, LeaderEpoch: r.state.LeaderEpoch, LastEpoch: lastEpoch, End: end, Progress: Progress{Durable: end}}
}

// attach subscribes followers that have the leader's log up to an offset.
func (r *rig) attach(end int64, nodes ...int32) {
	r.t.Helper()
	for _, node := range nodes {
		req := r.request(NoEpoch, end)
		if end > 0 {
			req.LastEpoch = r.log.epochs[end-1]
		}
		verdict, _ := r.Subscribed(who(node), req)
		equal(r.t, "verdict", verdict.Kind, Accepted)
		r.subscribed[node] = req.Subscription
	}
}

func (r *rig) ack(p Progress, nodes ...int32) {
	for _, node := range nodes {
		r.Acknowledged(who(node), r.subscribed[node], p)
	}
}

func (r *rig) sync() Effects {
	r.log.durable, r.log.start = r.log.End(), max(r.log.start, r.log.wantedStart)
	return r.LogChanged()
}

func record(o batch.Options) batch.Batch {
	var b batch.Builder
	b.Add(batch.Record{})
	return b.Build(o)
}

// produce appends records, and syncs them.
func (r *rig) produce(count int) {
	r.t.Helper()
	for range count {
		_, _, err := r.Append(record(batch.Options{}), false, 0)
		is(r.t, err, nil)
	}
	r.sync()
}

func (r *rig) pass(d time.Duration) {
	for range d / time.Second {
		r.Tick(time.Second)
	}
}

func (r *rig) follow() Request {
	r.t.Helper()
	r.subscriptions++
	req, _, wanted := r.Subscribe(r.subscriptions)
	equal(r.t, "wants a subscription", wanted, true)
	return req
}

// reconcile has a follower cut its log until a leader accepts it.
func (r *rig) reconcile(leader *rig) error {
	r.t.Helper()
	for range 10 {
		req := r.follow()
		verdict, _ := leader.Subscribed(who(r.self), req)
		if verdict.Kind == Accepted {
			return nil
		}
		if effects, err := r.Answered(req.Subscription, verdict); effects&CutLog == 0 {
			return cmp.Or(err, errors.New("refused"))
		}
		c, l := r.Cut(), r.log
		if c.Restart {
			l.epochs, l.origin, l.start, l.committed = make([]int32, c.Offset), c.Offset, c.Offset, c.Offset
		}
		l.epochs, l.durable, l.committed = l.epochs[:c.Offset], c.Offset, min(l.committed, c.Offset)
		r.CutDone()
	}
	return errors.New("the two never agree")
}

func (r *rig) wantHigh(want int64) {
	r.t.Helper()
	equal(r.t, "high watermark", r.log.committed, want)
}

// wantProposal takes the kind 0 for none, and the nodes that would join or leave.
func (r *rig) wantProposal(kind metadata.ChangeKind, nodes ...int32) {
	r.t.Helper()
	change, stands := r.Proposal()
	got := change.Leaving
	for _, m := range change.Joining {
		got = append(got, m.Node)
	}
	if stands != (kind != 0) || stands && (change.Kind != kind || !slices.Equal(got, nodes)) {
		r.t.Fatalf("the proposal is %+v (stands: %t), want kind %d for nodes %v", change, stands, kind, nodes)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func is(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got the error %v, want %v", got, want)
	}
}

// outcome checks what a term says to a waiter.
func outcome(t *testing.T, wantDone bool, wantErr error) func(bool, error) {
	return func(done bool, err error) {
		t.Helper()
		is(t, err, wantErr)
		equal(t, "done", done, wantDone)
	}
}
