package replication

import (
	"penstock/engine"
	"penstock/replication/metadata"
	"penstock/replication/replica"
)

// This file drives a partition's replica: it reports events, and carries out their effects.

func newPartition(topic *Topic, index int32, log *engine.Log, state *metadata.Partition) *Partition {
	p := &Partition{topic: topic, index: index, log: log}
	p.state.Store(state)
	if log != nil {
		p.replica = replica.New(p.id(), host{topic.manager}, log)
		log.Observe(func() { p.report((*replica.Replica).LogChanged) })
	}
	p.update(state)
	return p
}

func (p *Partition) id() metadata.PartitionID {
	return metadata.PartitionID{Topic: p.topic.ID, Index: p.index}
}

func (p *Partition) update(state *metadata.Partition) {
	p.mu.Lock()
	if p.state.Store(state); p.replica == nil {
		p.mu.Unlock()
		return
	}
	p.finish(p.replica.Update(state))
}

func (p *Partition) retire() {
	p.mu.Lock()
	p.retired.Store(true)
	if p.replica != nil {
		p.perform(p.replica.Retire())
	}
	p.replica, p.feeds = nil, nil
	p.mu.Unlock()
	p.watchers.tell()
}

// report gives the replica an event, unless it is gone.
func (p *Partition) report(event func(*replica.Replica) replica.Effects) {
	if p.mu.Lock(); p.replica == nil {
		p.mu.Unlock()
		return
	}
	p.finish(event(p.replica))
}

// finish carries out effects, and releases mu.
func (p *Partition) finish(effects replica.Effects) {
	if effects != 0 {
		p.perform(effects)
	}
	p.mu.Unlock()
	if effects&replica.Tell != 0 {
		p.watchers.tell()
	}
}

// perform only queues work for other goroutines, as it runs under mu.
func (p *Partition) perform(effects replica.Effects) {
	m := p.topic.manager
	if effects&replica.Tell != 0 {
		if term := p.replica.Term(); term != p.term.Load() {
			p.term.Store(term)
		}
		for _, f := range p.feeds {
			f.sendSoon()
		}
	}
	if effects&replica.Acknowledge != 0 {
		p.following.subscription.acknowledge(p.replica.Progress())
	}
	if effects&(replica.Subscribe|replica.Retry) != 0 {
		p.resubscribe(effects&replica.Retry != 0)
	}
	if effects&replica.CutLog != 0 {
		p.cut(p.replica.Cut())
	}
	if effects&replica.Propose != 0 && !p.proposes.Swap(true) {
		m.proposals.push(p)
	}
	if effects&replica.Discard != 0 {
		m.discards.push(p)
	}
}

func (p *Partition) cut(c replica.Cut) {
	done := func() { p.report((*replica.Replica).CutDone) }
	logger := p.topic.manager.logger
	if high := p.log.Committed(); c.Offset < high {
		logger.Warn("giving up committed records, which the leader lacks", "partition", p.log.Name(), "from_offset", c.Offset, "to_offset", high)
	}
	if c.Restart {
		logger.Info("copying the leader's log from its start", "partition", p.log.Name(), "offset", c.Offset)
		p.log.Restart(c.Offset, c.Producers, done)
	} else {
		logger.Debug("cutting records that were never committed", "partition", p.log.Name(), "offset", c.Offset)
		p.log.Truncate(c.Offset, done)
	}
}
