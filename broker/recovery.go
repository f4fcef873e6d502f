package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"penstock/engine"
)

// recoverAndRegister recovers the logs while it waits for the metadata, and registers with the directories that work.
func (n *Node) recoverAndRegister(ctx context.Context) (err error) {
	var (
		opening sync.WaitGroup
		logs    *engine.Engine
		logsErr error
	)
	open := func() { logs, logsErr = engine.Open(n.engineOptions(n.layout.logs)) }
	// A new directory beside old ones may be the mount point of a missing disk, which a lone node must not format.
	inDoubt := n.layout.cluster != "" && n.layout.hasNewcomer()
	if !inDoubt {
		opening.Go(open)
	}
	image, err := n.joinQuorum(ctx)
	opening.Wait()
	defer func() { n.adoptEngine(logs) }()
	if err != nil {
		return errors.Join(err, logsErr)
	}

	if n.hasPeers(image) {
		if inDoubt {
			open()
		}
		for tried := map[string]bool{}; logsErr != nil && ctx.Err() == nil; open() {
			if err := n.salvage(logsErr, tried); err != nil {
				return err
			}
		}
	}
	if logsErr != nil {
		return logsErr
	}
	if n.self, err = n.controller.Register(ctx, n.registration()); err == nil && logs == nil {
		open()
	}
	return cmp.Or(err, logsErr)
}

func (n *Node) adoptEngine(logs *engine.Engine) {
	if n.engine = logs; logs == nil {
		return
	}
	n.watch(logs.Failed())
	n.onClose(func() error {
		if err := logs.Close(); err != nil {
			return err
		}
		return n.layout.markSynced()
	})
}

// salvage removes the reason why the engine did not open, at the price of replicas that peers must then refill.
// It tries each remedy once on each directory, and returns cause if it has none left.
func (n *Node) salvage(cause error, tried map[string]bool) error {
	failure, ok := errors.AsType[*engine.DirError](cause)
	if !ok { // Each directory opened, so two of them have the same partition.
		if tried[""] {
			return cause
		}
		tried[""] = true
		return n.dropStaleTwins()
	}
	d := n.layout.log(failure.Dir)
	if failure.Damaged && !tried[d.path] {
		tried[d.path] = true
		aside, err := n.layout.setAside(d)
		if err == nil {
			n.logger.Error("a log directory is damaged, so its contents are set aside and its replicas will be copied from their leaders",
				"directory", d.path, "aside", aside, "cause", cause)
			return nil
		}
		cause = errors.Join(cause, err)
	}
	if len(n.layout.logs) == 1 {
		return cause
	}
	n.warnLeftOut(d.path, cause)
	n.layout.leaveOut(d)
	return nil
}

func (n *Node) warnLeftOut(path string, cause error) {
	n.logger.Error("going on without a log directory, whose replicas will be copied into the others; mend it and restart the node",
		"directory", path, "cause", cause)
}

// dropStaleTwins lets a directory return after its replicas were refilled into others. Of two copies of a partition, it
// sets aside the one in the directory with the earlier epoch. What only that directory has is kept.
func (n *Node) dropStaleTwins() error {
	latestFirst := func(a, b *directory) int { return cmp.Compare(b.stored.epoch, a.stored.epoch) }
	latest := map[engine.LogID]int64{}
	for _, d := range slices.SortedFunc(slices.Values(n.layout.logs), latestFirst) {
		logs, err := engine.Open(n.engineOptions([]*directory{d}))
		if err != nil {
			return err
		}
		for _, log := range logs.Logs() {
			if epoch, found := latest[log.ID()]; !found {
				latest[log.ID()] = d.stored.epoch
			} else if epoch > d.stored.epoch {
				n.logger.Warn("setting aside an old copy of a replica", "partition", log.Name(), "directory", d.path)
				log.SetAside()
			}
		}
		if err := logs.Close(); err != nil {
			return err
		}
	}
	return nil
}
