package metadata

import (
	"bytes"
	"slices"
)

// rememberedDeletions is how many of the latest deletions an image is sure to know of.
const rememberedDeletions = 1 << 14

// deletedIDs is a bounded set of topic ids in two sorted generations.
// When the recent one is full it becomes the older one, whose ids are forgotten.
type deletedIDs struct{ recent, older []TopicID }

func (d deletedIDs) contains(id TopicID) bool {
	_, recent := slices.BinarySearchFunc(d.recent, id, compareIDs)
	_, older := slices.BinarySearchFunc(d.older, id, compareIDs)
	return recent || older
}

// with returns the set with ids added, and leaves d as it is.
func (d deletedIDs) with(ids []TopicID) deletedIDs {
	d.recent = slices.Clone(d.recent)
	for _, id := range ids {
		if len(d.recent) >= rememberedDeletions {
			d = deletedIDs{older: d.recent}
		}
		at, _ := slices.BinarySearchFunc(d.recent, id, compareIDs)
		d.recent = slices.Insert(d.recent, at, id)
	}
	return d
}

func compareIDs(a, b TopicID) int { return bytes.Compare(a[:], b[:]) }
