package harness

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const mostVoters = 3

// Cluster is several nodes in the test's process.
type Cluster struct {
	Brokers []*Broker // Node ids count from 1.

	t      testing.TB
	voters []string // As controller.quorum.voters has them.
}

// StartCluster runs nodes that are all brokers, and of which the first three vote. It returns once each knows of all.
// In a setting, {node} stands for the node's id. Stop and Restart work on each while a majority of the voters runs.
func StartCluster(t testing.TB, nodes int, settings ...string) *Cluster {
	t.Helper()
	c := NewCluster(t, nodes, settings...)
	c.Start()
	for _, b := range c.Brokers {
		Eventually(t, "every node knows of all", func() bool {
			return len(b.once(&kmsg.MetadataRequest{Version: 12}).(*kmsg.MetadataResponse).Brokers) == nodes
		})
	}
	return c
}

// NewCluster is [StartCluster] with all the nodes still stopped.
func NewCluster(t testing.TB, nodes int, settings ...string) *Cluster {
	t.Helper()
	c := &Cluster{t: t}
	for id := 1; id <= min(nodes, mostVoters); id++ {
		c.voters = append(c.voters, fmt.Sprintf("%d@%s", id, freeAddress(t)))
	}
	for range nodes {
		c.Add(settings...)
	}
	t.Cleanup(c.Stop)
	return c
}

// Add gives the cluster one more node, which is stopped. Unless [NewCluster] made it a voter, it is only a broker.
func (c *Cluster) Add(settings ...string) *Broker {
	id := len(c.Brokers) + 1
	roles, listeners := "broker", "PLAINTEXT://"+freeAddress(c.t)
	if id <= len(c.voters) {
		roles, listeners = "broker,controller", listeners+",CONTROLLER://"+c.ControllerAddr(id)
	}
	own := []string{
		"node.id=" + strconv.Itoa(id), "process.roles=" + roles, "listeners=" + listeners,
		"controller.listener.names=CONTROLLER", "controller.quorum.voters=" + strings.Join(c.voters, ","),
	}
	for _, setting := range settings {
		own = append(own, strings.ReplaceAll(setting, "{node}", strconv.Itoa(id)))
	}
	b := newBroker(c.t, own)
	b.launch = b.embed
	c.Brokers = append(c.Brokers, b)
	return b
}

// Start starts the nodes that are stopped, side by side, and waits until they serve.
func (c *Cluster) Start() {
	c.t.Helper()
	var waits []func()
	for _, b := range c.Brokers {
		if b.running == nil {
			waits = append(waits, b.begin())
		}
	}
	for _, await := range waits {
		await()
	}
}

// Stop stops all the nodes side by side.
func (c *Cluster) Stop() {
	var stopping sync.WaitGroup
	for _, b := range c.Brokers {
		stopping.Go(b.Stop)
	}
	stopping.Wait()
}

// ControllerAddr returns the address of a voter's controller listener.
func (c *Cluster) ControllerAddr(node int) string {
	_, address, _ := strings.Cut(c.voters[node-1], "@")
	return address
}
