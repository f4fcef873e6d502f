package sim

import (
	"slices"
	"strconv"
	"time"

	"penstock/replication/metadata"
	"penstock/replication/replica"
)

// node is a machine.
type node struct {
	id        int32
	disk      *disk
	backup    *disk    // From before an earlier start.
	process   *process // Nil while it is down.
	hungUntil time.Duration
}

// disk is a node's one log directory.
type disk struct {
	id    string
	epoch int64       // Of the last start that vouched for it.
	logs  []*modelLog // By partition.
	dirty bool        // It lost power with writes unsynced, which the next start can tell.
	// short is known only to the checks: data has gone, and the metadata may not say so yet.
	short bool
}

func (w *world) newDisk() *disk {
	return &disk{id: strconv.FormatInt(w.newID(), 10), logs: make([]*modelLog, w.partitions)}
}

type phase int

const (
	registering phase = iota
	disowning
	serving
	stopping
)

// process is one start of a node. It is the [replica.Node] of its replicas.
type process struct {
	world *world
	node  *node
	name  string // Goes in its registration, as the rack, so that it knows its own.
	self  metadata.Member
	phase phase

	dead        bool
	pausedUntil time.Duration

	applied   int // In the metadata log.
	image     *metadata.Image
	learning  bool
	unheard   time.Duration // Since a heartbeat was last acknowledged.
	hosts     []*host       // By partition.
	links     []*stream
	feeders   []*stream
	lastAsked uint64 // The number of its latest subscription.
}

func (p *process) ID() int32                       { return p.node.id }
func (p *process) MaxLag() time.Duration           { return maxLag }
func (p *process) AcceptsLoss() bool               { return false }
func (p *process) Admits(who metadata.Member) bool { return p.image.IsActive(who) }
func (p *process) Leaseless() bool                 { return p.unheard > lease }

func (p *process) Silent(follower int32) bool {
	return !slices.ContainsFunc(p.feeders, func(s *stream) bool { return s.follower.ID() == follower && s.atLeader.silence <= 2*tick })
}

func (w *world) boot(n *node) {
	if n.process != nil {
		return
	}
	w.logf("node %d starts", n.id)
	p := &process{world: w, node: n, name: strconv.FormatInt(w.newID(), 10), hosts: make([]*host, w.partitions)}
	p.applied, p.image, n.process = len(w.quorum.log)-1, w.latest(), p
	p.pursue()
	w.after(w.upTo(tick), p, p.tick)
}

// exit ends a process, of whose writes only the durable ones are sure to be left.
func (p *process) exit(powerCut bool) {
	w, d := p.world, p.node.disk
	p.dead, p.node.process = true, nil
	if powerCut && w.unsynced {
		d.dirty, d.short = true, true
	}
	for _, l := range d.logs {
		switch {
		case l == nil:
		case powerCut && w.unsynced:
			l.crash(l.saved.end)
		default:
			l.crash(l.durable)
		}
	}
	if powerCut {
		return
	}
	for _, s := range p.links {
		s.atLeader.send(message{kind: kindClose})
	}
	for _, s := range p.feeders {
		s.atFollower.send(message{kind: kindClose})
	}
	if p.phase >= serving && w.oneIn(2) { // The controller finds that its port refuses connections.
		w.submit(controllerID, setState(metadata.Fenced, p.self), nil)
	}
}

func (p *process) tick() {
	w := p.world
	w.after(tick, p, p.tick)
	if p.unheard += tick; w.heartbeat(p) {
		p.unheard = 0
	}
	p.learnSoon()
	p.pursue()
	p.watchStreams()
	for _, h := range p.hosts {
		if h != nil {
			h.report(func(r *replica.Replica) replica.Effects { return r.Tick(tick) })
		}
	}
}

// pursue asks for the next step of the node's life. It is repeated until that is seen to be taken.
func (p *process) pursue() {
	w, me := p.world, p.image.Node(p.ID())
	switch {
	case p.phase == registering:
		c := metadata.RegisterNode{ClusterID: "sim", Node: metadata.Node{ID: p.ID(), Rack: p.name, Directories: []string{p.node.disk.id}}}
		if me != nil {
			c.Node.Epoch = me.Epoch
		}
		w.submit(p.ID(), c, nil)
	case p.phase == disowning:
		w.submit(p.ID(), metadata.DisownReplicas{From: p.self, Replicas: p.doubts(me.Served)}, func() { w.after(w.delay(), p, p.vouch) })
	case p.phase == serving && me.State == metadata.Fenced:
		w.submit(p.ID(), setState(metadata.Active, p.self), nil)
	case p.phase == stopping && me.State == metadata.Active:
		w.submit(p.ID(), setState(metadata.Stopping, p.self), nil)
	}
}

// doubts goes by what a real node can know: its directory, and how it last served.
func (p *process) doubts(served metadata.Footprint) (disowned []metadata.Disowned) {
	d := p.node.disk
	if !d.dirty && d.epoch >= served.Epoch && slices.Contains(served.Directories, d.id) {
		return nil
	}
	for i, l := range d.logs {
		r := metadata.Disowned{ID: partitionID(i)}
		if l != nil {
			r.Doubtful, r.LastEpoch, r.End = true, l.LastEpoch(), l.End()
		}
		disowned = append(disowned, r)
	}
	return disowned
}

func (p *process) vouch() {
	if d := p.node.disk; p.phase == disowning {
		d.epoch, d.dirty, d.short, p.phase = p.self.Epoch, false, false, serving
		p.apply()
		p.pursue()
	}
}

// learnSoon has the process apply more of the metadata log: all of it, or only some.
func (p *process) learnSoon() {
	w := p.world
	if p.learning || p.applied == len(w.quorum.log)-1 {
		return
	}
	p.learning = true
	w.after(w.delay(), p, func() {
		if p.learning = false; !w.quorum.up() || !w.reaches(controllerID, p.ID()) {
			return
		}
		step := 1 + w.random.IntN(len(w.quorum.log)-1-p.applied)
		w.sawIf(statesSkipped, step > 1)
		p.applied += step
		p.image = w.quorum.log[p.applied]
		p.apply()
		p.learnSoon()
	})
}

func (p *process) apply() {
	switch me := p.image.Node(p.ID()); {
	case p.phase == registering:
		if me != nil && me.Rack == p.name {
			p.self, p.phase = me.Member(), disowning
			p.pursue()
		}
	case me == nil || me.Epoch != p.self.Epoch:
		p.world.logf("node %d finds itself unregistered", p.ID())
		p.world.stop(p.node, false)
	case p.phase >= serving:
		for i := range p.hosts {
			p.reconcile(i, p.image.Partition(partitionID(i)))
		}
	}
}

func (p *process) reconcile(index int, state *metadata.Partition) {
	switch h := p.hosts[index]; {
	case !slices.Contains(state.Replicas, p.ID()):
		p.drop(index)
	case h == nil:
		p.open(index, state)
	default:
		h.update(state)
	}
}

func (p *process) open(index int, state *metadata.Partition) {
	w, logs := p.world, p.node.disk.logs
	if logs[index] == nil {
		logs[index] = &modelLog{world: w, node: p.node, ledger: w.ledgers[index]}
	}
	h := &host{process: p, index: index, log: logs[index]}
	h.log.host, h.replica, p.hosts[index] = h, replica.New(partitionID(index), p, h.log), h
	h.update(state)
}

func (p *process) drop(index int) {
	if h := p.hosts[index]; h != nil {
		h.retire()
	}
	p.hosts[index], p.node.disk.logs[index] = nil, nil
}
