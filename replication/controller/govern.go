package controller

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"penstock/replication/metadata"
	"penstock/replication/quorum"
)

const (
	ticksPerLease = 15
	// A dying process may close its control connection before its port, so a probe is tried a few times, each after
	// a pause four times as long as the last.
	probes, firstProbePause = 4, 5 * time.Millisecond
)

// government is what the controller does by itself during one term.
type government struct {
	*Controller
	leases  *Leases
	refused chan metadata.Member
	helpers sync.WaitGroup
}

// Govern fences failed nodes and gives leadership back to preferred replicas, until ctx ends with the term.
// It suits [quorum.Quorum.Lead].
func (c *Controller) Govern(ctx context.Context, term quorum.Term) {
	g := &government{Controller: c, leases: NewLeases(c.options.Lease), refused: make(chan metadata.Member, 256)}
	defer g.helpers.Wait()
	for _, n := range c.log.Image().Nodes() {
		if n.ID == term.Previous {
			g.leases.Heard(n.Member(), min(term.PreviousSilence, c.options.Lease/2))
		}
		g.probe(ctx, n.Member())
	}
	if c.options.RebalanceInterval > 0 {
		g.helpers.Go(func() { c.rebalance(ctx) })
	}
	g.helpers.Go(func() { c.reportLeaderless(ctx) })
	interval := c.options.Lease / ticksPerLease
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case sign := <-term.Signs:
			g.note(ctx, sign)
		case who := <-g.refused:
			dead := []metadata.Member{who}
			for range len(g.refused) {
				dead = append(dead, <-g.refused)
			}
			g.fence(ctx, dead, "its port refuses connections")
		case <-ticker.C:
			for range len(term.Signs) {
				g.note(ctx, <-term.Signs)
			}
			g.fence(ctx, g.leases.Tick(interval, c.log.Image()), "its lease has run out")
		}
	}
}

func (g *government) note(ctx context.Context, sign quorum.Sign) {
	if sign.Closed {
		g.probe(ctx, sign.Who)
	} else {
		g.leases.Heard(sign.Who, 0)
	}
}

func (g *government) probe(ctx context.Context, who metadata.Member) {
	g.helpers.Go(func() {
		for i := range probes {
			n := g.log.Image().Node(who.Node)
			if n == nil || n.Member() != who || n.State == metadata.Fenced {
				return
			}
			if g.options.Refuses(ctx, n) {
				select {
				case g.refused <- who:
				case <-ctx.Done():
				}
				return
			}
			if !sleep(ctx, firstProbePause<<(2*i)) {
				return
			}
		}
	})
}

// fence leaves a failure to the nodes' leases, which run out in any case.
func (g *government) fence(ctx context.Context, nodes []metadata.Member, cause string) {
	if len(nodes) == 0 {
		return
	}
	for _, who := range nodes {
		g.options.Logger.Warn("fencing a node", "node", who.Node, "cause", cause)
	}
	ctx, cancel := context.WithTimeout(ctx, g.options.Lease)
	defer cancel()
	_, _ = g.log.Propose(ctx, metadata.SetNodeStates{State: metadata.Fenced, Nodes: nodes})
}

func (c *Controller) rebalance(ctx context.Context) {
	for sleep(ctx, c.options.RebalanceInterval) {
		for ids := range slices.Chunk(Displaced(c.log.Image()), MaxPerRequest) {
			c.options.Logger.Info("giving leadership back to preferred replicas", "partitions", len(ids))
			c.ElectLeaders(ctx, ids, false) // What fails is found again next time.
		}
	}
}

// reportLeaderless says what an operator must know and no node can mend, each time that the number changes.
func (c *Controller) reportLeaderless(ctx context.Context) {
	var seen *metadata.Image
	for reported := 0; sleep(ctx, 2*c.options.Lease); {
		image := c.log.Image()
		if image == seen {
			continue
		}
		var names []string
		for t := range image.Topics() {
			for i := range t.Partitions {
				if t.Partitions[i].Leader == metadata.NoLeader {
					names = append(names, fmt.Sprintf("%s-%d", t.Name, i))
				}
			}
		}
		if len(names) > 0 && len(names) != reported {
			c.options.Logger.Error("partitions have no leader; start or mend a replica that was in sync, or choose loss with an unclean election",
				"count", len(names), "first", names[:min(len(names), 10)])
		}
		seen, reported = image, len(names)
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
