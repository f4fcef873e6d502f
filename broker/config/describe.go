package config

import "slices"

// Source is where a value comes from, numbered as in DescribeConfigs.
type Source int8

// The sources, strongest first.
const (
	FromTopic   Source = 1
	FromCluster Source = 3 // A default for the whole cluster.
	FromFile    Source = 4 // The node's file, or an override.
	FromDefault Source = 5
)

// clusterWide is the one key that Kafka always holds as a default for the whole cluster. Tools expect that source.
const clusterWide = "min.insync.replicas"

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

// DescribeTopic lists the keys of a topic that was given overrides: those among names, or all if there are none.
func (c *Config) DescribeTopic(overrides map[string]string, names ...string) []Entry {
	var entries []Entry
	for _, d := range topicKeys.only(names) {
		var synonyms []Synonym
		if value, ok := d.override(overrides); ok {
			synonyms = append(synonyms, Synonym{d.name, &value, FromTopic})
		} else if d.hidden {
			continue
		}
		synonyms = append(synonyms, c.synonyms(topicSynonyms[d.name]...)...)
		entries = append(entries, d.entry(c.topicValue(d, overrides), synonyms))
	}
	return entries
}

// DescribeBroker lists this node's keys: those among names, or all if there are none.
func (c *Config) DescribeBroker(names ...string) []Entry {
	var entries []Entry
	for _, d := range brokerKeys.only(names) {
		if _, set := c.settings[d.name]; set || !d.hidden {
			entry := d.entry(c.settings.value(d.name), c.synonyms(d.name))
			entry.ReadOnly = true // Only a restart changes them.
			entries = append(entries, entry)
		}
	}
	return entries
}

// DescribeCluster lists the defaults that hold for every node: those among names, or all if there are none.
func (c *Config) DescribeCluster(names ...string) []Entry {
	if len(names) > 0 && !slices.Contains(names, clusterWide) {
		return nil
	}
	entries := c.DescribeBroker(clusterWide)
	entries[0].Synonyms = entries[0].Synonyms[:1] // The rest are this node's own.
	return entries
}

// synonyms lists the values of those broker keys among names that are set, and then the default of the first.
func (c *Config) synonyms(names ...string) []Synonym {
	var synonyms []Synonym
	for _, name := range names {
		d := brokerKeys.must(name)
		if name == clusterWide {
			synonyms = append(synonyms, Synonym{name, d.shown(c.settings.value(name)), FromCluster})
		}
		if s, ok := c.settings[name]; ok {
			synonyms = append(synonyms, Synonym{name, d.shown(s.value), FromFile})
		}
	}
	if len(names) > 0 {
		if d := brokerKeys.must(names[0]); d.fallback != null {
			synonyms = append(synonyms, Synonym{d.name, d.shown(d.fallback), FromDefault})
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
