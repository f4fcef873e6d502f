package metadata

import (
	"iter"
	"slices"
)

// maxSteps bounds the history that an image keeps alive.
const maxSteps = 256

// step records which topics a command touched. The steps of successive images form a list, newest first.
type step struct {
	topics   []TopicID
	previous *step
	depth    int
}

func (s *step) next(topics []TopicID) *step {
	if s.depth == maxSteps {
		return &step{}
	}
	return &step{topics: topics, previous: s, depth: s.depth + 1}
}

// Changes yields each topic that differs between an earlier image and m, as it was and as it is. Before is nil for
// a topic that has been created, and after for one that has gone. All that have gone come first, since a new topic
// may have taken the name. A nil since stands for the empty image.
//
// Its cost follows the number of changes if since is a recent ancestor of m, and the number of topics otherwise.
func (m *Image) Changes(since *Image) iter.Seq2[*Topic, *Topic] {
	if since == nil {
		since = Empty()
	}
	return func(yield func(before, after *Topic) bool) {
		was, is := m.candidates(since)
		for before := range was {
			if m.TopicByID(before.ID) == nil && !yield(before, nil) {
				return
			}
		}
		for after := range is {
			if before := since.TopicByID(after.ID); before != after && !yield(before, after) {
				return
			}
		}
	}
}

// candidates returns the topics of since, and those of m, that may differ between the two.
func (m *Image) candidates(since *Image) (was, is iter.Seq[*Topic]) {
	var touched []TopicID
	for s := m.step; s != since.step; s = s.previous {
		if s.previous == nil {
			return since.Topics(), m.Topics()
		}
		touched = append(touched, s.topics...)
	}
	slices.SortFunc(touched, compareIDs)
	touched = slices.Compact(touched)
	return since.topicsAmong(touched), m.topicsAmong(touched)
}

func (m *Image) topicsAmong(ids []TopicID) iter.Seq[*Topic] {
	return func(yield func(*Topic) bool) {
		for _, id := range ids {
			if t := m.TopicByID(id); t != nil && !yield(t) {
				return
			}
		}
	}
}
