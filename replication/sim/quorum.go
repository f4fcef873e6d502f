package sim

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"penstock/replication/controller"
	"penstock/replication/metadata"
)

const controllerID = 0

var topicID = metadata.TopicID{1}

func partitionID(index int) metadata.PartitionID {
	return metadata.PartitionID{Topic: topicID, Index: int32(index)}
}

// quorum stands for Raft and its leader: a log that is never wrong, but may be out of reach.
type quorum struct {
	log     []*metadata.Image
	leases  *controller.Leases
	outages int
}

func (q *quorum) up() bool { return q.outages == 0 }

func (w *world) latest() *metadata.Image { return w.quorum.log[len(w.quorum.log)-1] }
func (w *world) node(id int32) *node     { return w.nodes[id-1] }

func setState(state metadata.NodeState, who ...metadata.Member) metadata.Command {
	return metadata.SetNodeStates{State: state, Nodes: who}
}

// found makes a cluster whose nodes have all stopped, with one topic, and starts them.
func (w *world) found() {
	image := metadata.Empty()
	for id := int32(1); int(id) <= w.size; id++ {
		w.nodes = append(w.nodes, &node{id: id, disk: w.newDisk()})
		image, _ = image.Apply(metadata.RegisterNode{ClusterID: "sim", Node: metadata.Node{ID: id, Directories: []string{w.node(id).disk.id}}})
		who := image.Node(id).Member()
		image, _ = image.Apply(setState(metadata.Active, who))
		image, _ = image.Apply(setState(metadata.Fenced, who))
		w.node(id).disk.epoch = who.Epoch
	}
	topic, factor := metadata.NewTopic{ID: topicID, Name: "t", Configs: w.someConfigs()}, w.someFactor()
	for range w.partitions {
		topic.Replicas = append(topic.Replicas, w.someNodes(factor))
	}
	image, _ = image.Apply(metadata.CreateTopics{Topics: []metadata.NewTopic{topic}, MaxPartitions: int64(w.partitions)})
	for i := range w.partitions {
		w.ledgers = append(w.ledgers, newLedger(w, i, image.Partition(partitionID(i))))
	}
	w.quorum = quorum{log: []*metadata.Image{image}, leases: controller.NewLeases(lease)}
	w.after(tick, nil, w.govern)
	for _, n := range w.nodes {
		w.boot(n)
	}
}

func (w *world) someConfigs() map[string]string {
	if w.covered {
		return map[string]string{metadata.MinISRKey: pick(w, []string{"2", "2", "2", "3"})}
	}
	return map[string]string{metadata.MinISRKey: pick(w, []string{"1", "2", "2", "3"}), metadata.UncleanKey: strconv.FormatBool(w.oneIn(4))}
}

func (w *world) someFactor() int {
	if w.covered {
		return min(pick(w, []int{2, 3, 3, 3, 4}), w.size)
	}
	return min(pick(w, []int{1, 2, 3, 3, 3, 4}), w.size)
}

func (w *world) someNodes(count int) (ids []int32) {
	for _, i := range w.random.Perm(w.size)[:count] {
		ids = append(ids, w.nodes[i].id)
	}
	return ids
}

func (w *world) govern() {
	w.after(tick, nil, w.govern)
	if !w.quorum.up() {
		return
	}
	if expired := w.quorum.leases.Tick(tick, w.latest()); len(expired) > 0 {
		w.saw(leaseExpired)
		w.submit(controllerID, setState(metadata.Fenced, expired...), nil)
	}
}

// heartbeat reports whether it was acknowledged.
func (w *world) heartbeat(p *process) bool {
	if !w.quorum.up() || !w.reaches(p.ID(), controllerID) {
		return false
	}
	w.quorum.leases.Heard(p.self, 0)
	return w.reaches(controllerID, p.ID())
}

// submit sends a command, which may be lost, late or committed twice. accepted may be nil.
func (w *world) submit(from int32, c metadata.Command, accepted func()) {
	if !w.reaches(from, controllerID) || !w.calm && w.oneIn(20) {
		return
	}
	commit := func() {
		if w.quorum.up() && w.commit(c) == nil && accepted != nil {
			accepted()
		}
	}
	w.after(w.delay(), nil, commit)
	if !w.calm && w.oneIn(10) {
		w.after(w.upTo(1500*ms), nil, commit)
	}
}

func (w *world) commit(c metadata.Command) error {
	before := w.latest()
	after, verdicts := before.Apply(c)
	w.tallyCommand(c, before, verdicts[0])
	if after == before {
		return verdicts[0]
	}
	w.logf("commit %T%+v", c, c)
	w.quorum.log = append(w.quorum.log, after)
	for _, g := range w.ledgers {
		g.follow(after)
	}
	for _, n := range w.nodes {
		if n.process != nil {
			n.process.learnSoon()
		}
	}
	return verdicts[0]
}

func (w *world) tallyCommand(c metadata.Command, before *metadata.Image, verdict error) {
	switch c := c.(type) {
	case metadata.ChangePartitions:
		w.sawIf(proposalStale, errors.Is(verdict, metadata.ErrStale))
		if change := c.Changes[0]; verdict == nil {
			w.sawIf(resigned, change.Kind == metadata.Resign)
			w.sawIf(replicaOffline, change.Kind == metadata.ReplicaFailed)
			w.sawIf(laggardDropped, len(change.Leaving) > 0)
			w.sawIf(joinPassedOver, slices.ContainsFunc(change.Joining, func(who metadata.Member) bool { return !before.IsActive(who) }))
		}
	case metadata.Reassign:
		w.sawIf(cancelRefused, len(c.Moves[0].Replicas) == 0 && errors.Is(verdict, metadata.ErrInvalidAssignment))
	case metadata.DisownReplicas:
		w.sawIf(replicaDisowned, verdict == nil && len(c.Replicas) > 0)
	}
}

// interruptQuorum keeps anything from being committed for a while. The controller is then the same one, or a new one.
func (w *world) interruptQuorum(length time.Duration) {
	w.quorum.outages++
	w.after(length, nil, func() {
		if w.quorum.outages--; !w.oneIn(3) {
			w.quorum.leases = controller.NewLeases(lease)
		}
	})
}
