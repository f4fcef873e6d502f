package api

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/broker/config"
	"penstock/engine"
	"penstock/engine/batch"
	"penstock/engine/disk/fakedisk"
	"penstock/net/loop"
	"penstock/net/peer"
	"penstock/replication"
	"penstock/replication/metadata"
)

const rigPatience = time.Minute

var (
	rigTopicID = metadata.TopicID{1}
	rigLogger  = slog.New(slog.DiscardHandler)
)

// rig is a cluster whose metadata changes only when the test says so. A node that is registered and never started thus
// stays in the ISR, and holds the high watermark back.
type rig struct {
	t         *testing.T
	config    *config.Config
	image     *metadata.Image
	nodes     []*rigNode
	proposed  atomic.Pointer[metadata.Command] // The latest that any node has asked for.
	addresses sync.Map                         // Of the nodes that listen, by id.
}

// rigNode is a node on a disk whose syncs the test can stall or fail, and one client's connection to it.
type rigNode struct {
	*rig
	disk     *fakedisk.FS
	engine   *engine.Engine
	replicas *replication.Manager
	conn     net.Conn
}

// newRig registers a node for each rack, with ids from 1.
func newRig(t *testing.T, racks ...string) *rig {
	r := &rig{t: t, image: metadata.Empty()}
	var err error
	r.config, _, err = config.Load("", nil)
	r.check(err)
	for i, rack := range racks {
		id, name := int32(i+1), fmt.Sprint("node", i+1)
		r.apply(metadata.RegisterNode{ClusterID: "cluster", Node: metadata.Node{
			ID: id, Rack: rack, Directories: []string{name}, Endpoints: []metadata.Endpoint{{Listener: "A", Host: name, Port: 9092}},
		}})
		r.set(metadata.Active, id)
	}
	return r
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(rigPatience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (r *rig) apply(c metadata.Command) {
	r.t.Helper()
	image, verdicts := r.image.Apply(c)
	r.check(errors.Join(verdicts...))
	r.image = image
	for _, n := range r.nodes {
		n.replicas.Apply(image)
	}
}

func (r *rig) set(state metadata.NodeState, id int32) {
	r.apply(metadata.SetNodeStates{State: state, Nodes: []metadata.Member{r.image.Node(id).Member()}})
}

func (r *rig) awaitProposal() metadata.Command {
	r.eventually("a proposal", func() bool { return r.proposed.Load() != nil })
	return *r.proposed.Load()
}

// create makes the topic "t", with a partition for each list of replicas.
func (r *rig) create(configs map[string]string, replicas ...[]int32) {
	r.apply(metadata.CreateTopics{MaxPartitions: 1 << 20, Topics: []metadata.NewTopic{
		{ID: rigTopicID, Name: "t", Configs: configs, Replicas: replicas},
	}})
}

// open runs a node's replicas, and no server.
func (r *rig) open(id int32, maxProducers int) *rigNode {
	n, self := &rigNode{rig: r, disk: fakedisk.New(1)}, r.image.Node(id).Member()
	var err error
	n.engine, err = engine.Open(engine.Options{FS: n.disk, Dirs: []string{"/data"}, MaxProducers: maxProducers, Logger: rigLogger})
	r.check(err)
	r.t.Cleanup(func() { _ = n.engine.Close() }) // Some tests break its disk.
	n.replicas = replication.NewManager(replication.Options{
		Self: self, Engine: n.engine, Logger: rigLogger, MaxLag: time.Hour,
		Settings: func(map[string]string) replication.Settings {
			return replication.Settings{
				Log:   engine.LogConfig{SegmentBytes: 1 << 30, SegmentMs: 1 << 40, RetentionBytes: -1, RetentionMs: -1},
				Rules: batch.Rules{MaxBytes: 1 << 20, MaxBeforeMs: 1 << 60},
			}
		},
		Dial: func(ctx context.Context, leader *metadata.Node) (net.Conn, error) {
			address, ok := r.addresses.Load(leader.ID)
			if !ok {
				return nil, errors.New("it is not running")
			}
			return peer.Dial(ctx, address.(string), peer.Hello{Purpose: peer.Replication, Cluster: "cluster", Node: id, Epoch: self.Epoch})
		},
		Propose:   func(_ context.Context, c metadata.Command) error { r.proposed.Store(&c); return nil },
		Leaseless: func() bool { return false },
	})
	r.t.Cleanup(func() { _ = n.replicas.Close() })
	n.replicas.Apply(r.image)
	r.nodes = append(r.nodes, n)
	return n
}

func (r *rig) start(id int32, maxProducers int) *rigNode {
	n, settings := r.open(id, maxProducers), *r.config
	settings.NodeID = id
	address := r.listen(loop.Options{}, New(Options{
		Config: func() *config.Config { return &settings }, Replicas: n.replicas, Engine: n.engine, Logger: rigLogger,
		Peers: func(string) peer.Acceptor {
			return func(h peer.Hello) (func(net.Conn), error) {
				return func(conn net.Conn) { n.replicas.ServeFollower(conn, metadata.Member{Node: h.Node, Epoch: h.Epoch}) }, nil
			}
		},
	}))
	r.addresses.Store(id, address)
	n.conn = r.dial(address)
	return n
}

func (r *rig) listen(o loop.Options, s *Server) string {
	o.Loops, o.Logger = 1, rigLogger
	loops, err := loop.Start(o)
	r.check(err)
	r.t.Cleanup(func() { s.Close(); _ = loops.Close() })
	address, err := loops.Listen("127.0.0.1:0", s.Accept("A"))
	r.check(err)
	return address.String()
}

func (r *rig) dial(address string) net.Conn {
	conn, err := new(net.Dialer).DialContext(r.t.Context(), "tcp", address)
	r.check(err)
	r.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (r *rigNode) partition() *replication.Partition {
	return r.replicas.TopicByID(rigTopicID).Partition(0)
}

func (r *rigNode) send(req kmsg.Request) {
	_, err := r.conn.Write(kmsg.NewRequestFormatter().AppendRequest(nil, req, 0))
	r.check(err)
}

func (r *rigNode) read(resp kmsg.Response) kmsg.Response {
	r.t.Helper()
	r.check(r.conn.SetReadDeadline(time.Now().Add(rigPatience)))
	var head [8]byte
	_, err := io.ReadFull(r.conn, head[:])
	r.check(err)
	body := make([]byte, binary.BigEndian.Uint32(head[:])-4)
	_, err = io.ReadFull(r.conn, body)
	r.check(err)
	if resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
		body = body[1:] // The header's tags.
	}
	r.check(resp.ReadFrom(body))
	return resp
}

func (r *rigNode) do(req kmsg.Request) kmsg.Response {
	r.t.Helper()
	r.send(req)
	return r.read(req.ResponseKind())
}
