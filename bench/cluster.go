package bench

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	startTimeout = time.Minute
	pollInterval = 2 * time.Millisecond
	// mostCopies bounds both the nodes that vote and the replicas of a partition.
	mostCopies = 3
)

// A cluster is one or more brokers on loopback, under one folder. They are numbered from 1, and the first ones vote.
type cluster struct {
	dir     string
	brokers []*broker
}

// newCluster prepares a fresh folder under parent. The command is the binary, after any wrapper that execs it.
func newCluster(command []string, parent string, nodes int, overrides []string) (*cluster, error) {
	addresses, err := freeAddresses(nodes + min(nodes, mostCopies))
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(parent, "penstock-bench-")
	if err != nil {
		return nil, fmt.Errorf("cannot make a folder for the data; choose another --data-dir: %w", err)
	}
	command = slices.Concat(command, []string{"serve", "server.properties"})
	for _, override := range overrides {
		command = append(command, "--override", override)
	}
	c := &cluster{dir: dir}
	for i, address := range addresses[:nodes] {
		b := &broker{id: int32(i + 1), command: command, dir: filepath.Join(dir, strconv.Itoa(i+1)), address: address}
		c.brokers = append(c.brokers, b)
		if err := b.configure(settingsOf(b, addresses[nodes:])); err != nil {
			return nil, errors.Join(err, c.remove())
		}
	}
	return c, nil
}

// settingsOf returns what places a broker in the cluster whose voters have these addresses, and nothing else.
func settingsOf(b *broker, voters []string) []string {
	listeners, roles := "listeners=PLAINTEXT://"+b.address, "process.roles=broker"
	if len(voters) == 1 {
		return []string{listeners, "log.dirs=data"}
	}
	if int(b.id) <= len(voters) {
		listeners, roles = listeners+",CONTROLLER://"+voters[b.id-1], roles+",controller"
	}
	var quorum []string
	for i, address := range voters {
		quorum = append(quorum, fmt.Sprintf("%d@%s", i+1, address))
	}
	return []string{
		fmt.Sprint("node.id=", b.id), roles, listeners, "log.dirs=data",
		"controller.listener.names=CONTROLLER", "controller.quorum.voters=" + strings.Join(quorum, ","),
	}
}

// freeAddresses holds each port until it has them all, so that none is handed out twice.
func freeAddresses(n int) ([]string, error) {
	addresses := make([]string, n)
	for i := range addresses {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, fmt.Errorf("cannot find a free port: %w", err)
		}
		defer listener.Close()
		addresses[i] = listener.Addr().String()
	}
	return addresses, nil
}

// start runs the brokers that are not running, and returns once they all serve.
func (c *cluster) start(ctx context.Context) error {
	var waiting []*broker
	for _, b := range c.brokers {
		if b.process == nil || b.hasExited() {
			if err := b.launch(); err != nil {
				return err
			}
			waiting = append(waiting, b)
		}
	}
	for timeout := time.After(startTimeout); len(waiting) > 0; {
		if waiting[0].serves() {
			waiting = waiting[1:]
			continue
		}
		if i := slices.IndexFunc(c.brokers, (*broker).hasExited); i >= 0 {
			return fmt.Errorf("node %d stopped before it was ready", c.brokers[i].id)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-timeout:
			return fmt.Errorf("node %d was not ready after %v", waiting[0].id, startTimeout)
		case <-time.After(pollInterval):
		}
	}
	return nil
}

func (c *cluster) addresses() []string {
	addresses := make([]string, len(c.brokers))
	for i, b := range c.brokers {
		addresses[i] = b.address
	}
	return addresses
}

// usage adds up that of all the brokers.
func (c *cluster) usage() usage {
	total := usage{at: time.Now()}
	for _, b := range c.brokers {
		u := usageOf(b.process.Pid)
		total.cpu, total.rss, total.peakRSS = total.cpu+u.cpu, total.rss+u.rss, total.peakRSS+u.peakRSS
	}
	return total
}

// kill ends every process.
func (c *cluster) kill() {
	for _, b := range c.brokers {
		b.kill()
	}
}

// remove leaves nothing of the cluster.
func (c *cluster) remove() error {
	c.kill()
	if err := os.RemoveAll(c.dir); err != nil {
		return fmt.Errorf("cannot remove %s; delete it yourself: %w", c.dir, err)
	}
	return nil
}

// explain quotes the logs, which are about to be removed: those of the voters, and of the first other node that has exited.
func (c *cluster) explain(err error) error {
	voters := min(len(c.brokers), mostCopies)
	for _, b := range c.brokers[:voters] {
		err = b.explain(err)
	}
	if i := slices.IndexFunc(c.brokers[voters:], (*broker).hasExited); i >= 0 {
		err = c.brokers[voters+i].explain(err)
	}
	return err
}
