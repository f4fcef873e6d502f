package quorum

import (
	"slices"
	"sort"
)

// historyWeight bounds the history. A node that is further behind is sent a checkpoint.
const historyWeight = 4 << 20

// entry is a command that has been committed.
type entry struct {
	index    uint64
	command  []byte
	verdicts []error // Once it has been applied.
}

// history is every command applied after the index base. The latest is kept whatever its weight.
type history struct {
	base    uint64
	entries []entry
	weight  int
}

func (h *history) add(e entry) {
	h.entries, h.weight = append(h.entries, e), h.weight+e.weight()
	for h.weight-e.weight() > historyWeight {
		h.base, h.weight = h.entries[0].index, h.weight-h.entries[0].weight()
		h.entries[0], h.entries = entry{}, h.entries[1:]
	}
}

func (h *history) after(index uint64) []entry {
	return h.entries[sort.Search(len(h.entries), func(i int) bool { return h.entries[i].index > index }):]
}

// copyAfter reports false if the history does not reach back to index.
func (h *history) copyAfter(index uint64) ([]entry, bool) {
	if index < h.base {
		return nil, false
	}
	return slices.Clone(h.after(index)), true
}

func (h *history) find(index uint64) (entry, bool) {
	if rest := h.after(index - 1); len(rest) > 0 && rest[0].index == index {
		return rest[0], true
	}
	return entry{}, false
}
