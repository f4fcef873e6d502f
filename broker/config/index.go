package config

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// status is what becomes of a key that is set.
type status int8

const (
	honoured status = iota
	ignored         // Checked and accepted in silence: it tunes something that does not exist here.
	warned          // Ignored with a warning, unless it is at its default: the operator may be counting on it.
	refused         // Stops start-up, unless it is at its default.
)

// section is a run of the table's keys that share a status.
type section struct {
	title  string
	status status
	why    string // Why its keys are not honoured, as a clause. If they are refused, with the fix.
	hidden bool   // DescribeConfigs lists its keys only when they are set, as Kafka does with its internal ones.
	keys   []key
}

// declared is a key together with its section.
type declared struct {
	*key
	*section
}

// index is the keys of one scope.
type index struct {
	byName map[string]declared
	sorted []declared
}

var (
	brokerKeys = newIndex(brokerTable)
	topicKeys  = newIndex(topicTable)
)

func newIndex(table []section) index {
	x := index{byName: map[string]declared{}}
	for s := range table {
		for k := range table[s].keys {
			d := declared{&table[s].keys[k], &table[s]}
			x.byName[d.name] = d
			x.sorted = append(x.sorted, d)
		}
	}
	slices.SortFunc(x.sorted, func(a, b declared) int { return strings.Compare(a.name, b.name) })
	return x
}

// must returns a key that our own code names.
func (x index) must(name string) declared {
	d, ok := x.byName[name]
	if !ok {
		panic("config: " + name + " is not in the table")
	}
	return d
}

// only returns the keys among names, once each, or all keys if there are no names.
func (x index) only(names []string) []declared {
	if len(names) == 0 {
		return x.sorted
	}
	var keys []declared
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if d, ok := x.byName[name]; ok {
			keys = append(keys, d)
		}
	}
	return keys
}

// nearest returns the key whose name is most like name.
func (x index) nearest(name string) string {
	const longerThanAnyKey = 100 // Bounds the work on a name that a client sent.
	name = strings.ReplaceAll(strings.ToLower(name[:min(len(name), longerThanAnyKey)]), "_", ".")
	best, least := "", 0
	for _, d := range x.sorted {
		if distance := levenshtein.ComputeDistance(name, d.name); best == "" || distance < least {
			best, least = d.name, distance
		}
	}
	return best
}

// resembles reports whether name is a key with a slip or two in it.
func (x index) resembles(name string) bool {
	near := x.nearest(name)
	return len(name) <= len(near)+2 && levenshtein.ComputeDistance(strings.ToLower(name), near) <= 2
}

// documentation says what a key does here.
func (d declared) documentation() string {
	switch d.status {
	case honoured:
		return d.about
	case refused:
		return strings.TrimSpace(d.about + " Refused: " + d.why + ".")
	}
	return strings.TrimSpace(d.about + " Ignored: " + d.why + ".")
}
