package metadata

import (
	"maps"
	"slices"
)

// Snapshot returns the whole image, sealed. Equal images give equal bytes.
func (m *Image) Snapshot() []byte {
	var e encoder
	e.string(m.clusterID)
	e.int(m.lastNodeEpoch)
	e.int(m.nextProducerID)
	encodeList(&e, m.nodes, e.node)
	encodeList(&e, slices.Sorted(maps.Keys(m.nodeConfigs)), func(node int32) {
		e.int32(node)
		e.configs(m.nodeConfigs[node])
	})
	encodeList(&e, m.deleted.recent, e.id)
	encodeList(&e, m.deleted.older, e.id)
	encodeList(&e, slices.Collect(m.Topics()), e.topic)
	return Seal(e.b)
}

// Restore undoes [Image.Snapshot]. Its errors wrap [ErrDamaged] or [ErrNewerFormat].
func Restore(snapshot []byte) (*Image, error) {
	return decodeSealed(snapshot, func(d *decoder) *Image {
		m := Empty().draft()
		m.clusterID = d.string()
		m.lastNodeEpoch = d.int()
		m.nextProducerID = d.int()
		m.nodes = decodeList(d, d.node)
		for range d.length() {
			m.setNodeConfigs(d.int32(), d.configs())
		}
		m.findDefaultPolicy()
		m.deleted.recent = decodeList(d, d.id)
		m.deleted.older = decodeList(d, d.id)
		for _, t := range decodeList(d, d.topic) {
			m.put(t)
		}
		return m.finish()
	})
}

func (e *encoder) topic(t *Topic) {
	e.id(t.ID)
	e.string(t.Name)
	e.configs(t.Configs)
	encodeList(e, t.Partitions, func(p Partition) {
		e.int32(p.Leader)
		e.int32(p.LeaderEpoch)
		e.int32(p.PartitionEpoch)
		e.int32(p.MinISR)
		e.int32(p.LossyEpoch)
		for _, nodes := range [][]int32{p.Replicas, p.ISR, p.ELR, p.Offline, p.Adding, p.Removing} {
			e.nodeIDs(nodes)
		}
		encodeList(e, p.LastKnown, func(c Candidate) {
			e.int32(c.Node)
			e.int32(c.LastEpoch)
			e.int(c.End)
		})
	})
}

func (d *decoder) topic() *Topic {
	return &Topic{ID: d.id(), Name: d.string(), Configs: d.configs(), Partitions: decodeList(d, func() Partition {
		p := Partition{
			Leader: d.int32(), LeaderEpoch: d.int32(), PartitionEpoch: d.int32(),
			MinISR: d.int32(), LossyEpoch: d.int32(),
			Replicas: d.nodeIDs(), ISR: d.nodeIDs(), ELR: d.nodeIDs(), Offline: d.nodeIDs(), Adding: d.nodeIDs(), Removing: d.nodeIDs(),
			LastKnown: decodeList(d, func() Candidate { return Candidate{Node: d.int32(), LastEpoch: d.int32(), End: d.int()} }),
		}
		if len(p.Replicas) == 0 {
			d.fail("a partition has no replicas")
		}
		return p
	})}
}
