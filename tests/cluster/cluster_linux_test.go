package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/tests/harness"
)

const (
	// lease is the default of broker.session.timeout.ms.
	lease = 1500 * time.Millisecond
	// attemptTimeout ends a request to a node that is paused or cut off.
	attemptTimeout = 2 * time.Second
	retryPause     = 20 * time.Millisecond
)

// The layouts give each node's roles, from node 1 on.
var (
	combined = []string{bothRoles, bothRoles, bothRoles}
	separate = []string{brokerRole, brokerRole, brokerRole, controllerRole, controllerRole, controllerRole}
)

// A cluster runs on its defaults, but for its settings. A busy machine may thus cause elections of its own, and no test
// may count on there being none.
type cluster struct {
	t        *testing.T
	dir      string
	settings []string
	network  *network
	nodes    []*node
}

// start returns a cluster that serves. Its test runs in parallel with others.
func start(t *testing.T, layout []string, settings ...string) *cluster {
	t.Helper()
	t.Parallel()
	c := newCluster(t, layout, settings...)
	c.start(c.nodes...)
	return c
}

func newCluster(t *testing.T, layout []string, settings ...string) *cluster {
	t.Helper()
	dir, err := os.MkdirTemp("", "penstock-"+filepath.Base(t.Name())+"-")
	must(t, err)
	c := &cluster{t: t, dir: dir, network: newNetwork()}
	t.Cleanup(c.close)
	var voters []string
	for i, roles := range layout {
		if n := c.add(int32(i+1), roles); n.isVoter() {
			voters = append(voters, fmt.Sprintf("%d@%s", n.id, n.control.public))
		}
	}
	c.settings = append(settings, "controller.quorum.voters="+strings.Join(voters, ","))
	return c
}

// add makes a node, and does not start it.
func (c *cluster) add(id int32, roles string) *node {
	home, err := os.MkdirTemp(c.dir, fmt.Sprintf("node%d-", id))
	must(c.t, err)
	n := &node{
		cluster: c, id: id, roles: roles, home: home, data: filepath.Join(home, "data"),
		address: newAddress(), replication: newPort(), control: newPort(),
	}
	c.nodes = append(c.nodes, n)
	return n
}

func (c *cluster) close() {
	for _, n := range c.nodes {
		if n.process != nil && n.hasExited() {
			c.t.Errorf("node %d exited by itself: %v", n.id, n.status)
		}
		n.kill()
		if strings.Contains(n.log(), "panic") {
			c.t.Errorf("node %d panicked", n.id)
		}
	}
	c.network.relays.Wait()
	if !c.t.Failed() {
		must(c.t, os.RemoveAll(c.dir))
		return
	}
	for _, n := range c.nodes {
		lines := strings.SplitAfter(n.log(), "\n")
		c.t.Logf("the log of node %d ends:\n%s", n.id, strings.Join(lines[max(0, len(lines)-15):], ""))
	}
	c.t.Logf("logs, data and history are kept in %s", c.dir)
}

// note logs a step with the time, by which it can be found in the nodes' logs.
func (c *cluster) note(format string, args ...any) {
	c.t.Helper()
	c.t.Log(time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

// start launches nodes, and waits until they serve.
func (c *cluster) start(nodes ...*node) {
	c.t.Helper()
	for _, n := range nodes {
		n.launch()
	}
	for _, n := range nodes {
		c.await(fmt.Sprintf("node %d serves", n.id), func(context.Context) error {
			if !n.serves() {
				return errors.New("its port is closed")
			}
			return nil
		})
	}
}

// await repeats attempt until it succeeds. A node that exits unasked ends the test.
func (c *cluster) await(what string, attempt func(context.Context) error) {
	c.t.Helper()
	for deadline := time.Now().Add(harness.Patience); ; time.Sleep(retryPause) {
		ctx, cancel := context.WithTimeout(c.t.Context(), attemptTimeout)
		err := attempt(ctx)
		if cancel(); err == nil {
			c.note("%s", what)
			return
		}
		if slices.ContainsFunc(c.nodes, func(n *node) bool { return n.process != nil && n.hasExited() }) || time.Now().After(deadline) {
			c.t.Fatalf("gave up waiting until %s: %v", what, err)
		}
	}
}

// node returns the last that was added with this id.
func (c *cluster) node(id int32) *node {
	for _, n := range slices.Backward(c.nodes) {
		if n.id == id {
			return n
		}
	}
	return nil
}

func (c *cluster) brokers() []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return !n.isBroker() })
}

func (c *cluster) voters() []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return !n.isVoter() })
}

func except(nodes []*node, unwanted ...*node) []*node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return slices.Contains(unwanted, n) })
}

// client lasts until the test ends. It is quick to give up on a node, and to try again.
func (c *cluster) client(seeds []*node, opts ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	var addresses []string
	for _, n := range seeds {
		addresses = append(addresses, n.address)
	}
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(addresses...),
		kgo.RetryBackoffFn(func(int) time.Duration { return retryPause }), kgo.MetadataMinAge(retryPause),
		kgo.RequestTimeoutOverhead(attemptTimeout/2), kgo.ProduceRequestTimeout(attemptTimeout/2))...)
	must(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}

// direct sends each request once, and to this node alone.
func (n *node) direct() kmsg.Requestor { return n.cluster.client([]*node{n}).SeedBrokers()[0] }

// quorum returns what a broker says of the controllers, once they have a leader.
func (c *cluster) quorum(via *node) (quorum kmsg.DescribeQuorumResponseTopicPartition) {
	c.t.Helper()
	request, broker := kmsg.NewPtrDescribeQuorumRequest(), via.direct()
	request.Topics = []kmsg.DescribeQuorumRequestTopic{{Topic: "__cluster_metadata", Partitions: make([]kmsg.DescribeQuorumRequestTopicPartition, 1)}}
	c.await("there is a controller", func(ctx context.Context) error {
		response, err := request.RequestWith(ctx, broker)
		if err != nil {
			return err
		}
		if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
			return err
		}
		if quorum = response.Topics[0].Partitions[0]; quorum.ErrorCode != 0 || c.node(quorum.LeaderID) == nil {
			return fmt.Errorf("the leader is %d, and the error code %d", quorum.LeaderID, quorum.ErrorCode)
		}
		return nil
	})
	return quorum
}

// controller needs every broker to be running.
func (c *cluster) controller() *node { return c.node(c.quorum(c.brokers()[0]).LeaderID) }

// votingDirectory returns the id under which a broker votes, or zeros if it does not.
func (c *cluster) votingDirectory(n *node) [16]byte {
	for _, voter := range c.quorum(n).CurrentVoters {
		if voter.ReplicaID == n.id {
			return voter.ReplicaDirectoryID
		}
	}
	return [16]byte{}
}

// createTopic returns the id of the topic, which it creates unless it exists. Each config is "key=value".
func (c *cluster) createTopic(name string, via *node, configs ...string) (id [16]byte) {
	c.t.Helper()
	broker := via.direct()
	c.await("topic "+name+" exists", func(ctx context.Context) error {
		if err := ignore(create(ctx, broker, name, configs...), kerr.TopicAlreadyExists); err != nil {
			return err
		}
		topic, err := describe(ctx, broker, name)
		id = topic.TopicID
		return err
	})
	return id
}

// create asks for the cluster's default number of replicas.
func create(ctx context.Context, broker kmsg.Requestor, name string, configs ...string) error {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: -1}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, topic)
	response, err := request.RequestWith(ctx, broker)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.Topics[0].ErrorCode)
}

func describe(ctx context.Context, broker kmsg.Requestor, name string) (kmsg.MetadataResponseTopic, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &name}}
	response, err := request.RequestWith(ctx, broker)
	if err != nil {
		return kmsg.MetadataResponseTopic{}, err
	}
	return response.Topics[0], kerr.ErrorForCode(response.Topics[0].ErrorCode)
}

// ignore is for the error that says that an earlier attempt did succeed.
func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
