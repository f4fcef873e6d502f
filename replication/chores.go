package replication

import (
	"context"
	"slices"
	"time"

	"penstock/replication/metadata"
	"penstock/replication/replica"
)

const (
	longestTick = 500 * time.Millisecond
	// maxProposed keeps one entry of the metadata log small.
	maxProposed    = 4096
	proposeTimeout = 5 * time.Second
)

// host is the node, as its replicas see it.
type host struct{ *Manager }

func (h host) ID() int32                  { return h.self.Node }
func (h host) MaxLag() time.Duration      { return h.options.MaxLag }
func (h host) AcceptsLoss() bool          { return h.options.AcceptLoss }
func (h host) Leaseless() bool            { return h.leaseless.Load() }
func (h host) Silent(follower int32) bool { return h.feeders.silent(follower) }

func (h host) Admits(follower metadata.Member) bool { return h.Image().IsActive(follower) }

// tickInterval divides MaxLag finely enough for every limit that is derived from it.
func (m *Manager) tickInterval() time.Duration {
	return max(min(longestTick, m.options.MaxLag/(4*pingsPerLag)), time.Millisecond)
}

// tickLoop is the one timer of all replicas and streams. It counts ticks, so a pause of this process costs no time.
func (m *Manager) tickLoop() {
	interval := m.tickInterval()
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	tick := func(r *replica.Replica) replica.Effects { return r.Tick(interval) }
	for {
		select {
		case <-m.ctx.Done():
			return
		case <-m.discards.ready:
			m.refillDamaged()
		case <-ticker.C:
			m.leaseless.Store(m.options.Leaseless())
			m.feeders.tick(interval, m.leaseless.Load())
			m.links.tick(interval)
			for p := range m.partitions {
				p.report(tick)
			}
		}
	}
}

func (m *Manager) refillDamaged() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.discards.take(nil) {
		if !p.Retired() {
			p.topic.refill(p)
		}
	}
}

// proposeLoop sends the replicas' proposals together. One that is lost is queued again by the next tick.
func (m *Manager) proposeLoop() {
	for m.proposals.wait(m.ctx) {
		var changes []metadata.PartitionChange
		for _, p := range m.proposals.take(nil) {
			p.proposes.Store(false)
			p.report(func(r *replica.Replica) replica.Effects {
				if change, stands := r.Proposal(); stands {
					changes = append(changes, change)
				}
				return 0
			})
		}
		m.warnOf(changes, "giving up leadership, as this node's disk hangs or no follower reaches it",
			func(c metadata.PartitionChange) bool { return c.Kind == metadata.Resign })
		m.warnOf(changes, "dropping followers that lag from the ISR", func(c metadata.PartitionChange) bool { return len(c.Leaving) > 0 })
		for some := range slices.Chunk(changes, maxProposed) {
			ctx, cancel := context.WithTimeout(m.ctx, proposeTimeout)
			err := m.options.Propose(ctx, metadata.ChangePartitions{From: m.self, Changes: some})
			if cancel(); err != nil {
				m.logger.Debug("the controller has not taken changes to partitions", "partitions", len(some), "cause", err)
			}
		}
	}
}

// warnOf logs one line for all the changes of a kind, since a fault seldom strikes one partition alone.
func (m *Manager) warnOf(changes []metadata.PartitionChange, message string, is func(metadata.PartitionChange) bool) {
	found := slices.DeleteFunc(slices.Clone(changes), func(c metadata.PartitionChange) bool { return !is(c) })
	if len(found) == 0 {
		return
	}
	if t := m.TopicByID(found[0].ID.Topic); t != nil {
		m.logger.Warn(message, "partitions", len(found), "topic", t.Name, "partition", found[0].ID.Index, "leaving", found[0].Leaving)
	}
}

// sleep reports false if ctx cut it short.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
