package config

import "strconv"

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

// DescribeTopic lists the keys of a topic that was given overrides, by name.
func (c *Config) DescribeTopic(overrides map[string]string) []Entry {
	entries := make([]Entry, 0, len(topicKeys.sorted))
	for _, d := range topicKeys.sorted {
		var synonyms []Synonym
		if value, ok := d.override(overrides); ok {
			synonyms = append(synonyms, Synonym{d.name, &value, FromTopic})
		} else if d.hidden {
			continue
		}
		synonyms = append(synonyms, c.synonyms(topicSynonyms[d.name])...)
		entries = append(entries, d.entry(c.topicValue(d, overrides), synonyms))
	}
	return entries
}

// DescribeBroker lists this node's keys, by name. All are read-only: they change with a restart.
func (c *Config) DescribeBroker() []Entry {
	entries := make([]Entry, 0, len(brokerKeys.sorted))
	for _, d := range brokerKeys.sorted {
		if _, set := c.settings[d.name]; d.hidden && !set {
			continue
		}
		value := c.settings.value(d.name)
		if d.name == "node.id" || d.name == "broker.id" {
			value = strconv.Itoa(int(c.NodeID))
		}
		entry := d.entry(value, c.synonyms(synonymsOf(d.name)))
		entry.ReadOnly = true
		entries = append(entries, entry)
	}
	return entries
}

// DescribeCluster lists the defaults that hold for every node.
func (c *Config) DescribeCluster() []Entry {
	entry := brokerKeys.must(clusterWide).entry(c.settings.value(clusterWide), c.synonyms([]string{clusterWide})[:1])
	entry.ReadOnly = true
	return []Entry{entry}
}

// synonyms lists the values that some broker keys have: first those that are set, then their defaults.
func (c *Config) synonyms(names []string) []Synonym {
	var set, defaults []Synonym
	for _, name := range names {
		d := brokerKeys.must(name)
		if name == clusterWide {
			set = append(set, Synonym{name, d.shown(c.settings.value(name)), FromCluster})
		}
		if s, ok := c.settings[name]; ok {
			set = append(set, Synonym{name, d.shown(s.value), FromFile})
		}
		if d.fallback != null {
			defaults = append(defaults, Synonym{name, d.shown(d.fallback), FromDefault})
		}
	}
	return append(set, defaults...)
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
