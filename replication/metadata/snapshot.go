package metadata

import "slices"

// Snapshot returns the whole image, sealed. Equal images give equal bytes.
func (m *Image) Snapshot() []byte {
	var e encoder
	e.string(m.clusterID)
	e.int(m.lastNodeEpoch)
	e.int(m.nextProducerID)
	encodeList(&e, m.nodes, e.node)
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
		e.nodeIDs(p.Replicas)
		e.nodeIDs(p.ISR)
	})
}

func (d *decoder) topic() *Topic {
	return &Topic{ID: d.id(), Name: d.string(), Configs: d.configs(), Partitions: decodeList(d, func() Partition {
		return Partition{
			Leader: d.int32(), LeaderEpoch: d.int32(), PartitionEpoch: d.int32(),
			Replicas: d.nodeIDs(), ISR: d.nodeIDs(),
		}
	})}
}
