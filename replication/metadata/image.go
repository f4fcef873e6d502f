// Package metadata is the cluster's replicated state, and the commands that change it.
//
// The state is an immutable [Image]. Applying a [Command] gives a new image that shares structure with the old one.
// Every node applies the same commands in the same order and must reach the same image, so nothing here reads a
// clock, randomness or local settings, or depends on the order of a map.
package metadata

import (
	"iter"

	iradix "github.com/hashicorp/go-immutable-radix/v2"
)

// Image is the metadata at one point of the log. Neither it nor anything reached through it may be changed.
type Image struct {
	clusterID      string
	nodes          []*Node // Ascending by id.
	nodeConfigs    map[int32]map[string]string
	defaultPolicy  Policy // Follows from the two above.
	lastNodeEpoch  int64
	nextProducerID int64
	deleted        deletedIDs

	byName *iradix.Tree[*Topic] // Keyed by folded name, so names that collide share a key.
	byID   *iradix.Tree[*Topic]
	usage  usage
	step   *step
}

// Empty returns the image that precedes the first command.
func Empty() *Image {
	return &Image{byName: iradix.New[*Topic](), byID: iradix.New[*Topic](), step: &step{}}
}

// ClusterID is empty until the first node has registered.
func (m *Image) ClusterID() string { return m.clusterID }

// NextProducerID is the lowest producer id that has never been reserved.
func (m *Image) NextProducerID() int64 { return m.nextProducerID }

// PartitionCount is the number of partitions of all topics.
func (m *Image) PartitionCount() int { return m.usage.partitions }

// Topic returns nil if there is no topic of that name. It does not allocate.
func (m *Image) Topic(name string) *Topic {
	if t := m.collidingTopic(name); t != nil && t.Name == name {
		return t
	}
	return nil
}

// collidingTopic returns the topic whose name folds to the same key as name, if there is one.
func (m *Image) collidingTopic(name string) *Topic {
	if len(name) > MaxNameLength {
		return nil
	}
	var key [MaxNameLength]byte
	t, _ := m.byName.Get(appendFolded(key[:0], name))
	return t
}

// TopicByID returns nil if there is no topic with that id.
func (m *Image) TopicByID(id TopicID) *Topic {
	t, _ := m.byID.Get(id[:])
	return t
}

// Topics yields every topic in order of name, with '.' sorting as '_'.
func (m *Image) Topics() iter.Seq[*Topic] {
	return func(yield func(*Topic) bool) {
		m.byName.Root().Walk(func(_ []byte, t *Topic) bool { return !yield(t) })
	}
}

// WasDeleted reports whether the topic's deletion was committed. Only that justifies removing its data: an id that
// is merely unknown may mean that the metadata is out of date. Old deletions are forgotten in the end.
func (m *Image) WasDeleted(id TopicID) bool { return m.deleted.contains(id) }
