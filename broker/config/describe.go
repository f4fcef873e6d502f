package config

import (
	"slices"
	"strconv"
)

// Source is where a value comes from, numbered as in DescribeConfigs.
type Source int8

// The sources, strongest first.
const (
	FromTopic   Source = 1
	FromNode    Source = 2 // Set by a client for one node.
	FromCluster Source = 3 // A default for the whole cluster.
	FromFile    Source = 4 // The node's file, or an override.
	FromDefault Source = 5
)

// Entry describes a key and its value.
type Entry struct {
	Name          string
	Value         *string // Nil if there is none, or it is sensitive.
	Source        Source
	ReadOnly      bool
	Sensitive     bool
	Type          Type
	Documentation string
	Synonyms      []Synonym // Each place that gives it a value, the strongest first.
}

// Synonym is one of the places that an entry's value may come from.
type Synonym struct {
	Name   string
	Value  *string
	Source Source
}

// Policy is the defaults that elections depend on. The cluster settles them, so they may differ from this node's file.
type Policy struct {
	MinISR  int32
	Unclean bool
}

// DescribeTopic lists the keys of a topic that was given overrides: those among names, or all if there are none.
func (c *Config) DescribeTopic(p Policy, overrides map[string]string, names ...string) []Entry {
	var entries []Entry
	for _, d := range topicKeys.only(names) {
		var synonyms []Synonym
		value, own := d.override(overrides)
		switch {
		case own:
			synonyms = append(synonyms, Synonym{d.name, &value, FromTopic})
		case d.hidden:
			continue
		default:
			value = p.settle(d.name, c.topicValue(d, nil))
		}
		entries = append(entries, d.entry(value, append(synonyms, c.synonyms(p, topicSynonyms[d.name]...)...)))
	}
	return entries
}

// DescribeBroker lists this node's keys: those among names, or all if there are none.
func (c *Config) DescribeBroker(p Policy, names ...string) []Entry {
	var entries []Entry
	for _, d := range brokerKeys.only(names) {
		if _, set := c.settings[d.name]; set || !d.hidden {
			entry := d.entry(p.settle(d.name, c.brokerValue(d)), c.synonyms(p, d.name))
			entry.ReadOnly = reaches[d.name] == fileOnly
			entries = append(entries, entry)
		}
	}
	return entries
}

// DescribeCluster lists the defaults that hold for every node: those among names, or all if there are none.
func (c *Config) DescribeCluster(p Policy, names ...string) []Entry {
	var entries []Entry
	for _, d := range brokerKeys.only(names) {
		if synonyms := slices.DeleteFunc(c.synonyms(p, d.name), func(s Synonym) bool { return s.Source != FromCluster }); len(synonyms) > 0 {
			entries = append(entries, d.entry(*synonyms[0].Value, synonyms))
		}
	}
	return entries
}

// settle returns the cluster's value for a key if it has one, and else the node's own.
func (p Policy) settle(name, own string) string {
	switch name {
	case minISRKey:
		return strconv.Itoa(int(p.MinISR))
	case uncleanKey:
		return strconv.FormatBool(p.Unclean)
	}
	return own
}

func (c *Config) brokerValue(d declared) string {
	if s, ok := c.settings[d.name]; ok {
		return s.value
	}
	return c.fallback(d)
}

func (c *Config) fallback(d declared) string {
	if d.name == "default.replication.factor" {
		return strconv.Itoa(int(c.safeReplicationFactor()))
	}
	return d.fallback
}

// synonyms lists the values of those broker keys among names that are set, and then the default of the first.
func (c *Config) synonyms(p Policy, names ...string) []Synonym {
	var synonyms []Synonym
	for _, name := range names {
		d := brokerKeys.must(name)
		if s, ok := c.ofNode[name]; ok {
			synonyms = append(synonyms, Synonym{name, d.shown(s.value), FromNode})
		}
		// Kafka always holds min.insync.replicas as a default for the whole cluster, and tools expect that source.
		if s, ok := c.ofCluster[name]; ok || name == minISRKey {
			synonyms = append(synonyms, Synonym{name, d.shown(p.settle(name, s.value)), FromCluster})
		}
		if s, ok := c.ofFile[name]; ok {
			synonyms = append(synonyms, Synonym{name, d.shown(s.value), FromFile})
		}
	}
	if len(names) > 0 {
		if d := brokerKeys.must(names[0]); c.fallback(d) != null {
			synonyms = append(synonyms, Synonym{d.name, d.shown(c.fallback(d)), FromDefault})
		}
	}
	return synonyms
}

func (d declared) entry(value string, synonyms []Synonym) Entry {
	source := FromDefault
	if len(synonyms) > 0 {
		source = synonyms[0].Source
	}
	return Entry{
		Name: d.name, Value: d.shown(value), Source: source, Sensitive: d.isSecret(),
		Type: d.kind, Documentation: d.documentation(), Synonyms: synonyms,
	}
}

// shown is a value as a client may see it.
func (d declared) shown(value string) *string {
	if value == null || d.isSecret() {
		return nil
	}
	return &value
}
