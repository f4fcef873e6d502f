package broker_test

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/net/peer"
	"penstock/replication/metadata"
	"penstock/tests/harness"
)

const anyPort = "listeners=PLAINTEXT://127.0.0.1:0"

// votersOf starts another cluster, and returns the setting that points a node at it.
func votersOf(t *testing.T) string {
	return "controller.quorum.voters=1@" + harness.StartCluster(t, 1).ControllerAddr(1)
}

func TestStoppingLeaderNamesItsSuccessor(t *testing.T) {
	t.Parallel()
	_, first, second := startPair(t)
	createOn(t, second, "shared", 2, 1)
	conn := second.Dial()
	req := kmsg.NewPtrProduceRequest()
	req.Version, req.Acks, req.TimeoutMillis = 12, -1, 30_000
	req.Topics = []kmsg.ProduceRequestTopic{{Topic: "shared", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batchOf(1)}}}}
	produce := func() kmsg.ProduceResponseTopicPartition {
		return conn.Do(req).(*kmsg.ProduceResponse).Topics[0].Partitions[0]
	}

	answer, stopped, node := produce(), make(chan error, 1), second.Node()
	go func() { stopped <- node.Close() }()
	for answer.ErrorCode == 0 || answer.ErrorCode == kerr.RequestTimedOut.Code { // A slow machine may leave one in doubt.
		answer = produce()
	}
	if answer.ErrorCode != kerr.NotLeaderForPartition.Code || answer.CurrentLeader.LeaderID != 1 {
		t.Errorf("the stopping leader answered %+v", answer)
	}
	must(t, <-stopped)
	harness.Eventually(t, "the node is fenced", func() bool { return imageOf(first).Node(2).State == metadata.Fenced })
	if strings.Contains(first.Log(), "fencing a node") {
		t.Error("the controller had to notice the stop by itself")
	}
	fill(t, first, "shared")
}

func TestFencedNodeActivatesItself(t *testing.T) {
	t.Parallel()
	_, first, second := startPair(t)
	createOn(t, second, "sole", 2)
	must(t, first.Node().Controller().SetState(t.Context(), second.Node().Self(), metadata.Fenced))
	harness.Eventually(t, "it leads again", func() bool {
		p := stateOf(second, "sole")
		return p.Leader == 2 && p.LeaderEpoch > 0
	})
	fill(t, second, "sole")
}

func TestNodeStartedTwice(t *testing.T) {
	t.Parallel()
	_, first, second := startPair(t)
	self := second.Node().Self()
	wantRefused(t, "in use by another broker", append(second.Settings(), anyPort)...)
	wantRefused(t, "give this one another node.id", append(second.Settings(), anyPort, "log.dirs="+t.TempDir(),
		"broker.session.timeout.ms=100", "broker.heartbeat.interval.ms=20")...)
	if !imageOf(first).IsActive(self) {
		t.Fatal("a refused twin has displaced the node")
	}

	// One with the same directory id cannot be told from a restart, so it is the earlier process that must give way.
	second.Stop()
	clone := copyOf(t, second.Dir)
	second.Restart()
	_, err := tryStart(t.Context(), t, append(second.Settings(), anyPort, "log.dirs="+clone)...)
	must(t, err)
	wantFailure(t, second, "has registered as node 2")
}

func TestUnregisteredNodeFails(t *testing.T) {
	t.Parallel()
	_, first, second := startPair(t)
	control := first.Node().Controller()
	harness.Eventually(t, "it is unregistered before it can activate itself", func() bool {
		must(t, control.SetState(t.Context(), second.Node().Self(), metadata.Fenced))
		return control.Unregister(t.Context(), 2) == nil
	})
	wantFailure(t, second, "node 2 has been unregistered")
}

func wantFailure(t *testing.T, b *harness.Broker, want string) {
	t.Helper()
	select {
	case err := <-b.Node().Failed():
		if !strings.Contains(err.Error(), want) {
			t.Errorf("the node failed with %q; want %q", err, want)
		}
	case <-time.After(harness.Patience):
		t.Errorf("the node went on; want a failure with %q", want)
	}
}

func TestForeignClusterIsRefused(t *testing.T) {
	b := startFilledPair(t)
	b.Stop()
	wantRefused(t, "belongs to another cluster", append(b.Settings(), votersOf(t))...)
	b.Restart()
	wantLed(t, b, "sole", false)
}

func TestBusyPortStopsANodeBeforeItRegisters(t *testing.T) {
	t.Parallel()
	_, first, second := startPair(t)
	self := second.Node().Self()
	second.Stop()
	squatter, err := net.Listen("tcp", second.Addr)
	must(t, err)
	defer squatter.Close()
	wantRefused(t, "free the port", second.Settings()...)
	if got := imageOf(first).Node(2).Member(); got != self {
		t.Errorf("the refused start registered as %+v", got)
	}
}

func TestPeersReachANodeOnPortZero(t *testing.T) {
	t.Parallel()
	_, first, second := startPair(t, anyPort)
	createOn(t, second, "shared", 2, 1)
	fill(t, second, "shared")
	wantInSync(t, first, "shared", 1)
}

func TestFollowersAreAdmittedOnlyAsThemselves(t *testing.T) {
	t.Parallel()
	b := harness.Start(t, "listeners=OUTSIDE://127.0.0.1:0,INSIDE://127.0.0.1:0", "inter.broker.listener.name=INSIDE",
		"listener.security.protocol.map=OUTSIDE:PLAINTEXT,INSIDE:PLAINTEXT")
	cluster, inside := imageOf(b).ClusterID(), imageOf(b).Node(1).PeerAddress
	for _, test := range []struct {
		address  string
		hello    peer.Hello
		admitted bool
	}{
		{inside, peer.Hello{Purpose: peer.Replication, Cluster: cluster, Target: "1"}, true},
		{b.Addr, peer.Hello{Purpose: peer.Replication, Cluster: cluster, Target: "1"}, false},
		{inside, peer.Hello{Purpose: peer.Replication, Cluster: "another", Target: "1"}, false},
		{inside, peer.Hello{Purpose: peer.Replication, Cluster: cluster, Target: "3"}, false},
		{inside, peer.Hello{Purpose: peer.Control, Cluster: cluster, Target: "1"}, false},
	} {
		conn, err := peer.Dial(t.Context(), test.address, test.hello)
		if err == nil {
			must(t, conn.Close())
		}
		if (err == nil) != test.admitted {
			t.Errorf("%+v gave %v", test, err)
		}
	}
}

func TestDynamicConfigsReachTheReplicas(t *testing.T) {
	t.Parallel()
	_, first, second := startPair(t)
	createOn(t, second, "sole", 2)
	limit := []kadm.AlterConfig{{Name: "message.max.bytes", Value: new("1000")}}
	altered, err := kadm.NewClient(first.Client()).AlterBrokerConfigs(t.Context(), limit)
	must(t, err)
	must(t, altered[0].Err)
	refuses := func() bool {
		return second.Produce("sole", 0, batchOf(batchRecords)).ErrorCode == kerr.MessageTooLarge.Code
	}
	harness.Eventually(t, "the limit holds", refuses)
	if second.Restart(); !refuses() {
		t.Error("a restart forgot the limit")
	}
}

func TestStartWaitsForItsQuorumUntilCancelled(t *testing.T) {
	t.Parallel()
	b := harness.NewCluster(t, 3).Brokers[0]
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(500*time.Millisecond, cancel)
	if _, err := tryStart(ctx, t, b.Settings()...); !errors.Is(err, context.Canceled) {
		t.Errorf("one voter of three started with %v", err)
	}
}

func TestVoterRejoinsWithoutItsMetadata(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, patientLease)
	b := c.Brokers[2]
	createOn(t, b, "sole", 3)
	fill(t, b, "sole")
	former := seatOf(t, b)
	b.Stop()
	must(t, os.RemoveAll(filepath.Join(b.Dir, "metadata")))
	b.Restart()
	if seat := seatOf(t, b); seat == former || seat == [16]byte{} {
		t.Error("it serves before it votes again")
	}
	wantLed(t, b, "sole", false)
	wantInSync(t, b, "sole", 1)

	c.Brokers[0].Stop()
	createOn(t, b, "later", 3)
}

// seatOf returns the id under which a node votes, or zero.
func seatOf(t *testing.T, b *harness.Broker) [16]byte {
	status, _ := b.Node().Quorum().Describe(t.Context())
	for _, voter := range status.Voters {
		if voter.Node == b.Node().Self().Node {
			return voter.Directory
		}
	}
	return [16]byte{}
}

func TestWholeClusterRestarts(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, patientLease)
	createOn(t, c.Brokers[0], "shared", 1, 2, 3)
	fill(t, c.Brokers[0], "shared")
	c.Stop()
	c.Start()
	for _, b := range c.Brokers {
		wantInSync(t, b, "shared", 1)
	}
}

func TestRolesMayBeApart(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, 1, patientLease)
	controller, b := c.Brokers[0], c.Add(patientLease)
	controller.Set("process.roles=controller", "listeners=CONTROLLER://"+c.ControllerAddr(1))
	c.Start()
	createOn(t, b, "sole", 2)
	fill(t, b, "sole")
	if nodes := imageOf(b).Nodes(); len(nodes) != 1 {
		t.Errorf("%d nodes are registered as brokers", len(nodes))
	}
	b.Stop()
	controller.Stop()
	for _, path := range []string{filepath.Join(controller.Dir, "journal"), filepath.Join(b.Dir, "metadata")} {
		if _, err := os.Stat(path); err == nil {
			t.Errorf("%s belongs to the other role", path)
		}
	}
	c.Start()
	wantInSync(t, b, "sole", 1)

	b.Stop()
	controller.Stop()
	must(t, os.RemoveAll(filepath.Join(controller.Dir, "metadata")))
	wantRefused(t, "the metadata of cluster", controller.Settings()...)
}
