package sim

import (
	"slices"
	"time"

	"penstock/replication/metadata"
	"penstock/replication/replica"
)

// faults has all that a storm is made of, operators' doings included. Each is given a node and a partition, which
// that node often leads.
var faults = []struct {
	name   string
	weight int
	inject func(w *world, n *node, g *ledger)
}{
	{"cut a link one way", 4, func(w *world, n *node, _ *ledger) { w.cutLink(n.id, w.random.Int32N(int32(w.size)+1), w.oneIn(2)) }},
	{"isolate", 2, func(w *world, n *node, _ *ledger) { w.isolate(n, controllerID) }},
	{"block the replica port", 1, func(w *world, n *node, _ *ledger) { w.isolate(n, 1) }},
	{"reset streams", 2, (*world).resetStreams},
	{"pause", 2, (*world).pause},
	{"kill", 4, func(w *world, n *node, _ *ledger) { w.stop(n, false) }},
	{"cut the power", 2, (*world).cutPower},
	{"cut all power", 1, (*world).cutAllPower},
	{"stop gracefully", 2, (*world).stopGracefully},
	{"lose the disk", 1, (*world).loseDisk},
	{"roll the disk back", 1, (*world).rollBack},
	{"damage a log", 2, (*world).damage},
	{"fail the directory", 1, (*world).failDirectory},
	{"hang the disk", 2, func(w *world, n *node, _ *ledger) { n.hungUntil = max(n.hungUntil, w.now+w.while()) }},
	{"interrupt the quorum", 2, func(w *world, _ *node, _ *ledger) { w.interruptQuorum(w.while()) }},
	{"elect", 3, func(w *world, _ *node, g *ledger) { w.elect(g, !w.covered && g.state.Leader == metadata.NoLeader) }},
	{"reassign", 2, (*world).reassign},
	{"configure", 1, (*world).configure},
	{"unregister", 1, (*world).unregister},
	{"delete records", 3, (*world).trim},
}

func (w *world) injectFault() {
	if w.calm {
		return
	}
	// Faults come in bursts, to strike while the last is being dealt with.
	w.after(w.upTo(pick(w, []time.Duration{20 * ms, 2 * w.faultGap, 2 * w.faultGap})), nil, w.injectFault)
	n, g := pick(w, w.nodes), pick(w, w.ledgers)
	if g.state.Leader != metadata.NoLeader && w.oneIn(3) {
		n = w.node(g.state.Leader)
	}
	total := 1
	for _, weight := range w.weights {
		total += weight
	}
	lot := w.random.IntN(total)
	for i, f := range faults {
		if lot -= w.weights[i]; lot < 0 {
			w.logf("FAULT %s: node %d, partition %d", f.name, n.id, g.index)
			f.inject(w, n, g)
			return
		}
	}
}

// while is how long a fault lasts: less than a lease, or about that, or more than a follower may lag.
func (w *world) while() time.Duration {
	return w.upTo(pick(w, []time.Duration{lease / 3, 2 * lease, 2 * maxLag}))
}

func (w *world) cutLink(from, to int32, reverse bool) {
	if reverse {
		from, to = to, from
	}
	if from != to {
		w.cutUntil[from][to] = w.now + w.while()
	}
}

// isolate cuts a node off from all whose id is first or higher.
func (w *world) isolate(n *node, first int32) {
	until := w.now + w.while()
	for id := first; int(id) <= w.size; id++ {
		w.cutUntil[n.id][id], w.cutUntil[id][n.id] = until, until
	}
}

func (w *world) resetStreams(n *node, _ *ledger) {
	if p := n.process; p != nil {
		for _, s := range slices.Concat(p.links, p.feeders) {
			s.reset()
		}
	}
}

func (w *world) pause(n *node, _ *ledger) {
	if p := n.process; p != nil {
		p.pausedUntil = max(p.pausedUntil, w.now+w.while())
	}
}

// stop ends a node's process, if it has one, and has another started later.
func (w *world) stop(n *node, powerCut bool) {
	if n.process == nil {
		return
	}
	n.process.exit(powerCut)
	if d := n.disk; !d.short && w.oneIn(2) {
		n.backup = &disk{id: d.id, epoch: d.epoch, logs: slices.Clone(d.logs)}
		for i, l := range d.logs {
			if l != nil {
				n.backup.logs[i] = l.backup()
			}
		}
	}
	w.after(w.while(), nil, func() { w.boot(n) })
}

// mayLoseCopy reports whether the run allows one more. In a covered run the last loss must have been made good.
func (w *world) mayLoseCopy() bool {
	ailing := func(n *node) bool {
		return n.disk.short || slices.ContainsFunc(n.disk.logs, func(l *modelLog) bool { return l != nil && l.Repairable() })
	}
	exposed := func(g *ledger) bool { return len(g.state.ISR)+len(g.state.ELR) < 2 }
	return !w.covered || !slices.ContainsFunc(w.nodes, ailing) && !slices.ContainsFunc(w.ledgers, exposed)
}

func (w *world) cutPower(n *node, _ *ledger) {
	if !w.unsynced || w.mayLoseCopy() {
		w.stop(n, true)
	}
}

func (w *world) cutAllPower(*node, *ledger) {
	if w.unsynced && w.covered {
		return
	}
	for _, n := range w.nodes {
		w.stop(n, true)
	}
	w.interruptQuorum(w.while())
}

func (w *world) stopGracefully(n *node, _ *ledger) {
	p := n.process
	if p == nil || p.phase != serving {
		return
	}
	p.phase = stopping
	p.pursue()
	w.after(w.while(), p, func() {
		for _, l := range n.disk.logs {
			if l != nil && l.err == nil {
				l.checkpoint()
			}
		}
		w.stop(n, false)
	})
}

func (w *world) loseDisk(n *node, _ *ledger) {
	if w.mayLoseCopy() {
		w.replaceDisk(n, w.newDisk())
	}
}

// ambush now and then holds back a proposal to join, until the follower has come back with an empty disk. Chance alone
// would hardly ever fit all that in.
func (w *world) ambush(c metadata.ChangePartitions) bool {
	joining := c.Changes[0].Joining
	if w.calm || len(joining) == 0 || !w.oneIn(40) || !w.mayLoseCopy() {
		return false
	}
	n, wait := w.node(joining[0].Node), w.upTo(lease/2)
	w.logf("FAULT lose the disk of node %d as it joins", n.id)
	w.replaceDisk(n, w.newDisk())
	w.submit(controllerID, setState(metadata.Fenced, joining[0]), nil)
	w.boot(n)
	w.cutUntil[c.From.Node][controllerID], w.cutUntil[c.From.Node][n.id] = w.now+wait, w.now+wait
	w.after(wait, nil, func() { w.submit(controllerID, c, nil) })
	return true
}

// rollBack restores only a backup from before the node last served. Nothing could tell a later one from the real disk.
func (w *world) rollBack(n *node, _ *ledger) {
	if me, old := w.latest().Node(n.id), n.backup; old != nil && me != nil && old.epoch < me.Served.Epoch && w.mayLoseCopy() {
		w.saw(diskRolledBack)
		w.replaceDisk(n, old)
	}
}

func (w *world) replaceDisk(n *node, d *disk) {
	w.stop(n, w.oneIn(2))
	n.disk, n.backup, d.short = d, nil, true
}

func (w *world) damage(n *node, g *ledger) {
	if l := n.disk.logs[g.index]; l != nil && w.mayLoseCopy() {
		l.fail(errDamaged)
	}
}

// failDirectory loses nothing: the logs are whole again after a restart.
func (w *world) failDirectory(n *node, _ *ledger) {
	if p := n.process; p != nil {
		for _, h := range p.hosts {
			if h != nil {
				h.log.fail(errDirectory)
			}
		}
		w.after(w.upTo(2*maxLag), p, func() { w.stop(n, false) })
	}
}

func (l *modelLog) fail(err error) {
	if l.err != nil {
		return
	}
	if l.err = err; l.host != nil {
		h := l.host
		l.world.after(l.world.delay(), h.process, func() { h.report((*replica.Replica).LogChanged) })
	}
}

func (w *world) elect(g *ledger, unclean bool) {
	election := metadata.Election{ID: partitionID(g.index), LeaderEpoch: g.state.LeaderEpoch}
	w.submit(controllerID, metadata.ElectLeaders{Unclean: unclean, Partitions: []metadata.Election{election}}, nil)
}

func (w *world) reassign(_ *node, g *ledger) {
	move := func(replicas []int32) {
		w.submit(controllerID, metadata.Reassign{Moves: []metadata.Move{{ID: partitionID(g.index), Replicas: replicas}}}, nil)
	}
	if move(w.someNodes(w.someFactor())); w.oneIn(2) {
		w.after(w.while(), nil, func() { move(nil) })
	}
}

func (w *world) configure(*node, *ledger) {
	change := metadata.ConfigChange{Topic: topicID, Before: w.latest().TopicByID(topicID).Configs, After: w.someConfigs()}
	w.submit(controllerID, metadata.SetConfigs{Changes: []metadata.ConfigChange{change}}, nil)
}

func (w *world) unregister(n *node, _ *ledger) {
	if me := w.latest().Node(n.id); me != nil && !w.covered {
		w.submit(controllerID, metadata.UnregisterNode{Node: me.Member()}, nil)
	}
}

// trim has a leader delete records, or any replica apply its retention.
func (w *world) trim(n *node, g *ledger) {
	if g.state.Leader != metadata.NoLeader && w.oneIn(2) {
		n = w.node(g.state.Leader)
	}
	if n.process == nil || n.process.hosts[g.index] == nil {
		return
	}
	h := n.process.hosts[g.index]
	w.after(0, h.process, func() {
		switch {
		case h.replica == nil:
		case h.term != nil && !w.oneIn(3):
			w.deleteRecords(h)
		default:
			h.log.AdvanceStart(h.log.chain.below(h.log.committed - w.random.Int64N(8)).end())
		}
	})
}
