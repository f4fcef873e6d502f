package broker

import (
	"context"
	"fmt"
	"time"

	"penstock/replication"
	"penstock/replication/metadata"
)

const (
	// Producers wait for quiesceTimeout at most, and then for one change to the metadata.
	quiesceTimeout = 150 * time.Millisecond
	// stateTimeout bounds a stopping node's wait for a controller. It outlasts most elections.
	stateTimeout = 1500 * time.Millisecond
	// lingerTime lets clients learn the new leaders from an answer. After a closed connection they would back off first.
	lingerTime = 200 * time.Millisecond
)

// hasPeers reports whether the cluster has other brokers, running or not.
func (n *Node) hasPeers(image *metadata.Image) bool {
	nodes := image.Nodes()
	return len(nodes) > 1 || len(nodes) == 1 && nodes[0].ID != n.config.NodeID
}

func (n *Node) startReplicas() {
	n.replicas = replication.NewManager(n.replicaOptions())
	n.onClose(n.replicas.Close)
	n.feed.attach(n.replicas)
}

// stayActive undoes the fencing of a node that was only slow or cut off. It fails one whose id is no longer its own.
func (n *Node) stayActive() {
	n.background(func(ctx context.Context) {
		for ctx.Err() == nil {
			var again <-chan time.Time
			switch node := n.feed.image().Node(n.self.Node); {
			case node == nil:
				n.fail(fmt.Errorf("node %d has been unregistered; to have it join the cluster anew, start it again", n.self.Node))
				return
			case node.Epoch != n.self.Epoch:
				n.fail(fmt.Errorf("another process, at %s, has registered as node %d; give each node a node.id and directories of its own",
					node.PeerAddress, node.ID))
				return
			case node.State == metadata.Fenced:
				n.reactivate(ctx)
				again = time.After(n.config.Cluster.Heartbeat)
			}
			select {
			case <-n.feed.changed:
			case <-again:
			case <-ctx.Done():
			}
		}
	})
}

// reactivate waits for heartbeats to get through, since without them the node would only be fenced again.
func (n *Node) reactivate(ctx context.Context) {
	if n.quorum.Leaseless() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, n.config.Cluster.Lease)
	defer cancel()
	if n.controller.SetState(ctx, n.self, metadata.Active) == nil {
		n.logger.Warn("the controller had fenced this node, which is now active again")
	}
}

// handOver moves the node's leaderships while its ports are still open. If it cannot, the controller will.
func (n *Node) handOver() error {
	image := n.feed.image()
	if !n.hasPeers(image) || !image.IsActive(n.self) || n.quorum.Leaseless() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), quiesceTimeout)
	defer cancel()
	resume := n.replicas.Quiesce(ctx)
	err := n.become(metadata.Stopping)
	resume()
	if err == nil {
		if image.PartitionCount() > 0 {
			time.Sleep(lingerTime)
		}
		err = n.become(metadata.Fenced)
	}
	if err != nil {
		n.logger.Warn("stopping without the controller's word; it will fence this node when it can", "cause", err)
	}
	return nil
}

func (n *Node) become(state metadata.NodeState) error {
	ctx, cancel := context.WithTimeout(context.Background(), stateTimeout)
	defer cancel()
	return n.controller.SetState(ctx, n.self, state)
}
