package replication

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"penstock/engine"
	"penstock/engine/batch"
	"penstock/engine/disk/fakedisk"
	"penstock/replication/metadata"
	"penstock/replication/replica"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// cluster is real managers, engines and sockets, under a controller that applies each command at once.
type cluster struct {
	t      *testing.T
	maxLag time.Duration
	nodes  []*node // By id.

	mu    sync.Mutex
	image *metadata.Image

	wiring sync.Mutex
	cut    map[[2]int32]bool // Follower, leader.
	conns  map[[2]int32][]net.Conn
}

type node struct {
	*cluster
	id        int32
	fs        *fakedisk.FS
	engine    *engine.Engine
	manager   atomic.Pointer[Manager]
	leaseless atomic.Bool
	updates   atomic.Int64 // How often the manager has asked for a topic's settings.
	logged    lockedBuffer
}

type lockedBuffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (l *lockedBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.b.Write(p)
}

func (l *lockedBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.b.String()
}

// patient is a lag that no test reaches, and hasty one that a test can wait out.
const patient, hasty = 10 * time.Minute, 1200 * time.Millisecond

func newCluster(t *testing.T, size int, maxLag time.Duration) *cluster {
	c := &cluster{t: t, maxLag: maxLag, image: metadata.Empty(), cut: map[[2]int32]bool{}, conns: map[[2]int32][]net.Conn{}}
	for id := range size {
		c.nodes = append(c.nodes, &node{cluster: c, id: int32(id), fs: fakedisk.New(uint64(id))})
	}
	t.Cleanup(func() {
		for _, n := range c.nodes {
			if n.close(); t.Failed() {
				t.Logf("node %d:\n%s", n.id, &n.logged)
			}
		}
	})
	for _, n := range c.nodes {
		n.start()
	}
	return c
}

func (c *cluster) current() *metadata.Image {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.image
}

func (c *cluster) submit(command metadata.Command) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var verdicts []error
	c.image, verdicts = c.image.Apply(command)
	for _, n := range c.nodes {
		if m := n.manager.Load(); m != nil {
			m.Apply(c.image)
		}
	}
	return errors.Join(verdicts...)
}

func (c *cluster) do(command metadata.Command) {
	c.t.Helper()
	c.ok(c.submit(command))
}

func (c *cluster) ok(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) eventually(what string, holds func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("it never came about that %s; the partition is %+v", what, c.state())
		}
	}
}

var theTopic = metadata.TopicID{1}

func creation(name string, id metadata.TopicID, partitions int, replicas ...int32) metadata.CreateTopics {
	topic := metadata.NewTopic{ID: id, Name: name, Replicas: slices.Repeat([][]int32{replicas}, partitions)}
	return metadata.CreateTopics{Topics: []metadata.NewTopic{topic}, MaxPartitions: 1 << 20}
}

func (c *cluster) create(replicas ...int32) { c.do(creation("t", theTopic, 1, replicas...)) }

func (c *cluster) configure(configs map[string]string) {
	c.do(metadata.SetConfigs{Changes: []metadata.ConfigChange{{Topic: theTopic, Before: c.current().TopicByID(theTopic).Configs, After: configs}}})
}

func (c *cluster) state() *metadata.Partition {
	return c.current().Partition(metadata.PartitionID{Topic: theTopic})
}

func (c *cluster) awaitISR(nodes ...int32) {
	c.t.Helper()
	c.eventually(fmt.Sprint("the ISR is ", nodes), func() bool { return slices.Equal(slices.Sorted(slices.Values(c.state().ISR)), nodes) })
}

// sever closes the streams from a leader to its followers, and refuses new ones until mend.
func (c *cluster) sever(leader int32, followers ...int32) {
	c.wiring.Lock()
	defer c.wiring.Unlock()
	for _, follower := range followers {
		c.cut[[2]int32{follower, leader}] = true
		for _, conn := range c.conns[[2]int32{follower, leader}] {
			_ = conn.Close()
		}
	}
}

func (c *cluster) mend() {
	c.wiring.Lock()
	defer c.wiring.Unlock()
	clear(c.cut)
}

func (n *node) dial(self metadata.Member, leader int32) (net.Conn, error) {
	n.wiring.Lock()
	defer n.wiring.Unlock()
	pair, server := [2]int32{n.id, leader}, n.nodes[leader].manager.Load()
	if n.cut[pair] || server == nil {
		return nil, errors.New("the link is cut")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return nil, err
	}
	far, err := listener.Accept()
	if err != nil {
		return nil, errors.Join(err, near.Close())
	}
	n.conns[pair] = append(n.conns[pair], near, far)
	server.ServeFollower(far, self)
	return near, nil
}

func (n *node) start() {
	n.t.Helper()
	logger := slog.New(slog.NewTextHandler(&n.logged, nil))
	var err error
	n.engine, err = engine.Open(engine.Options{FS: n.fs, Dirs: []string{"/data"}, Logger: logger})
	n.ok(err)
	register := metadata.RegisterNode{ClusterID: "cluster", Node: metadata.Node{ID: n.id, Directories: []string{fmt.Sprint(n.id)}}}
	if known := n.current().Node(n.id); known != nil {
		register.Node.Epoch = known.Epoch
	}
	n.do(register)
	self := n.current().Node(n.id).Member()
	n.manager.Store(NewManager(Options{
		Self: self, Engine: n.engine, Logger: logger, Settings: n.settingsOf, MaxLag: n.maxLag, Streams: 2, Leaseless: n.leaseless.Load,
		Dial:    func(_ context.Context, leader *metadata.Node) (net.Conn, error) { return n.dial(self, leader.ID) },
		Propose: func(_ context.Context, command metadata.Command) error { return n.submit(command) },
	}))
	n.become(metadata.Active)
}

func (n *node) become(state metadata.NodeState) {
	n.do(metadata.SetNodeStates{State: state, Nodes: []metadata.Member{n.current().Node(n.id).Member()}})
}

func (n *node) close() {
	if m := n.manager.Swap(nil); m != nil {
		_ = m.Close()
		_ = n.engine.Close() // It fails after a power cut.
	}
}

func (n *node) stop() {
	n.close()
	n.become(metadata.Fenced)
}

func (n *node) settingsOf(configs map[string]string) Settings {
	n.updates.Add(1)
	s := Settings{Log: engine.LogConfig{SegmentBytes: 1 << 20, SegmentMs: 1 << 40, RetentionBytes: -1, RetentionMs: -1}}
	switch all := func(int32, int32) bool { return true }; configs["throttle"] {
	case "leader":
		s.LeaderThrottled = all
	case "follower":
		s.FollowerThrottled = all
	}
	return s
}

func (n *node) partition() *Partition { return n.manager.Load().TopicByID(theTopic).Partition(0) }

// receipt is a batch that has been appended.
type receipt struct {
	term *replica.Term
	end  int64
}

func (n *node) appendTo(p *Partition, value []byte) receipt {
	n.t.Helper()
	var b batch.Builder
	b.Add(batch.Record{Timestamp: 1, Value: value})
	stored, term, err := p.Append(b.Build(batch.Options{}), false, 1)
	n.ok(err)
	n.engine.Commit()
	return receipt{term, stored.LastOffset + 1}
}

func (n *node) append(value string) receipt { return n.appendTo(n.partition(), []byte(value)) }

func (c *cluster) await(r receipt, toAll bool) (err error) {
	c.t.Helper()
	c.eventually("a batch is settled", func() (stored bool) {
		stored, err = r.term.Stored(r.end, toAll)
		return stored || err != nil
	})
	return err
}

// write commits batches of the given sizes.
func (n *node) write(sizes ...int) {
	n.t.Helper()
	var last receipt
	for i, size := range sizes {
		last = n.appendTo(n.partition(), bytes.Repeat([]byte{byte(i)}, size))
	}
	n.ok(n.await(last, true))
}

// contents reads the log from an offset to its end.
func (n *node) contents(from int64) []byte {
	n.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	n.ok(err)
	defer listener.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	n.ok(err)
	received := make(chan []byte)
	go func() {
		var all []byte
		if far, err := listener.Accept(); err == nil {
			defer far.Close()
			in := inbound{source: far, maxPayload: 1 << 30, heard: new(atomic.Bool)}
			for m, err := in.next(func() {}); err == nil; m, err = in.next(func() {}) {
				all = append(all, m.payload...)
			}
		}
		received <- all
	}()
	out, cursor := outbound{conn: conn, timeout: time.Minute}, n.partition().log.Cursor(from)
	for more := true; more && err == nil; {
		var span engine.Span
		err = cursor.Next(&span, 1<<20)
		more = span.More()
		out.writeSpan(context.Background(), message{}, &span)
		span.Release()
	}
	err = errors.Join(err, out.flush(), conn.Close())
	all := <-received
	n.ok(err)
	return all
}

// awaitCopies waits until the nodes have committed all that the leader has, and compares their bytes.
func (c *cluster) awaitCopies(nodes ...int32) {
	c.t.Helper()
	leader := c.nodes[c.state().Leader]
	start, end := leader.partition().log.Start(), leader.partition().log.End()
	for _, id := range nodes {
		c.eventually(fmt.Sprintf("node %d has offsets %d to %d", id, start, end), func() bool {
			log := c.nodes[id].partition().log
			return log != nil && log.Err() == nil && log.Start() == start && log.Committed() == end && log.End() == end
		})
		if !bytes.Equal(c.nodes[id].contents(start), leader.contents(start)) {
			c.t.Fatalf("node %d differs from its leader", id)
		}
	}
}

// signal is a watcher that remembers that it was told.
type signal chan struct{}

func (s signal) Changed() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func watch(p *Partition) signal {
	s := make(signal, 1)
	p.Watch(&Watch{Watcher: s})
	return s
}
