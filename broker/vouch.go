package broker

import (
	"context"
	"fmt"
	"slices"

	"penstock/engine"
	"penstock/replication/metadata"
)

// vouch tells the cluster which replicas may have lost records since the node last served. Only then does it bring the
// identities up to date, so a crash before that leaves the next start the same evidence.
//
// It must precede the first [replication.Manager.Apply], after which an empty log stands in for each one that is lost.
func (n *Node) vouch(ctx context.Context) error {
	image, boot, acceptLoss := n.controller.Image(), bootID(), n.config.Storage.AcceptLoss
	e := n.layout.evidence(image.Node(n.self.Node).Served, boot)
	if e.loss != "" && !acceptLoss && !n.hasPeers(image) {
		return fmt.Errorf("%s; put the current one back, or set penstock.recovery.accept.loss=true to go on without its records", e.loss)
	}
	if disowned := e.disown(image, n.self.Node, n.engine.Logs(), acceptLoss); len(disowned) > 0 {
		n.logger.Warn("some replicas may have lost records, and are not trusted until they have caught up with a leader",
			"replicas", len(disowned), "cause", e.cause())
		if err := n.controller.Disown(ctx, n.self, disowned); err != nil {
			return err
		}
	}
	// What an earlier process left unsynced in this boot may still be so, whatever the setting is now.
	if n.config.Storage.Sync && !e.unsynced {
		boot = ""
	}
	return n.layout.stamp(image.ClusterID(), n.self.Epoch, boot)
}

// evidence is what the directories say, set against how the node last served.
type evidence struct {
	intact   map[string]bool // By the path of each log directory: whether it and its journal are no older than that.
	loss     string          // Names a directory that it served with and that is gone or older, if there is one.
	unsynced bool            // It wrote without syncing and did not stop cleanly, in this boot of the machine.
	powerCut bool            // The same, in an earlier boot.
}

func (l *layout) evidence(served metadata.Footprint, boot string) evidence {
	e := evidence{intact: map[string]bool{}}
	current := func(d *directory) bool { return d == nil || d.stored.epoch >= served.Epoch }
	for _, d := range l.logs {
		e.intact[d.path] = current(d) && current(d.journal)
	}
	for _, id := range served.Directories {
		switch i := slices.IndexFunc(l.all, func(d *directory) bool { return d.stored.directory == id }); {
		case i < 0:
			e.loss = fmt.Sprintf("the directory with id %s is missing", id)
		case !current(l.all[i]):
			e.loss = fmt.Sprintf("directory %s is an old copy", l.all[i].path)
		}
	}
	for _, d := range l.all {
		e.unsynced = e.unsynced || d.stored.unsynced == boot
		e.powerCut = e.powerCut || d.stored.unsynced != "" && d.stored.unsynced != boot
	}
	return e
}

func (e evidence) cause() string {
	switch {
	case e.loss != "":
		return e.loss
	case e.powerCut:
		return "the machine went down while penstock.sync was false"
	default:
		return "penstock.recovery.accept.loss is true, or a directory is back after an absence"
	}
}

// disown lists the node's replicas that cannot be vouched for. An empty log has no files, so once any directory is
// lost, a replica that is found nowhere may have been in it.
func (e evidence) disown(image *metadata.Image, node int32, logs []*engine.Log, acceptLoss bool) (disowned []metadata.Disowned) {
	found := make(map[metadata.PartitionID]*engine.Log, len(logs))
	for _, log := range logs {
		if log.End() > 0 {
			found[metadata.PartitionID{Topic: log.ID().Topic, Index: log.ID().Partition}] = log
		}
	}
	for topic := range image.Topics() {
		for i, p := range topic.Partitions {
			if !slices.Contains(p.Replicas, node) {
				continue
			}
			replica := metadata.Disowned{ID: metadata.PartitionID{Topic: topic.ID, Index: int32(i)}, LastEpoch: -1}
			lost := e.loss != ""
			if log := found[replica.ID]; log != nil {
				lost, replica.LastEpoch, replica.End = !e.intact[log.Dir()], log.LastEpoch(), log.End()
			}
			if replica.Doubtful = acceptLoss || e.powerCut && !lost; lost || replica.Doubtful {
				disowned = append(disowned, replica)
			}
		}
	}
	return disowned
}
