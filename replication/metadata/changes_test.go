package metadata

import (
	"fmt"
	"maps"
	"testing"

	"pgregory.net/rapid"
)

func byName(m *Image) map[string]*Topic {
	topics := map[string]*Topic{}
	for t := range m.Topics() {
		topics[t.Name] = t
	}
	return topics
}

// follow does what a node does with the changes, and reports whether it ends with m's topics.
func follow(since, m *Image) error {
	held := byName(since)
	for before, after := range m.Changes(since) {
		switch {
		case before == after:
			return fmt.Errorf("%s has not changed", after.Name)
		case after == nil:
			delete(held, before.Name)
		case held[after.Name] != before:
			return fmt.Errorf("%s is given as changed from %v, but was %v", after.Name, before, held[after.Name])
		default:
			held[after.Name] = after
		}
	}
	if !maps.Equal(held, byName(m)) {
		return fmt.Errorf("the changes lead to %v, not %v", held, byName(m))
	}
	return nil
}

func TestChangesLeadFromAnyImageToAnother(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		images := replay(t, Empty(), commands().Draw(t, "log"))
		since, last := rapid.SampledFrom(images).Draw(t, "since"), images[len(images)-1]
		restored, _ := Restore(last.Snapshot())
		for _, m := range []*Image{last, restored} {
			if err := follow(since, m); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestHistoryIsBounded(t *testing.T) {
	first := cluster(t, 1)
	m := first
	for i := range 2 * maxSteps {
		previous := m
		m = apply(t, m, create(topic(i+1, fmt.Sprint(i), 1)), nil)
		if err := follow(previous, m); err != nil {
			t.Fatal(err)
		}
	}
	if err := follow(first, m); err != nil {
		t.Fatal(err)
	}
	steps := 0
	for s := m.step; s.previous != nil; s = s.previous {
		steps++
	}
	if steps > maxSteps {
		t.Errorf("the image keeps %d steps alive", steps)
	}
}
