package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

const (
	minISRKey   = "min.insync.replicas"
	uncleanKey  = "unclean.leader.election.enable"
	selectorKey = "replica.selector.class"

	// maxDynamicValue bounds what a client may store for a broker's key. With the keys, that bounds a node's share of the metadata.
	maxDynamicValue = 1024
)

// ErrReadOnly refuses a change to a key that is read only at start-up.
var ErrReadOnly = errors.New("cannot update this config dynamically")

// reach is where a broker's key can be changed without a restart.
type reach int8

const (
	fileOnly reach = iota
	wholeCluster
	anyNode
)

// reaches has the keys that are read each time they are needed, and of those that are ignored the ones that Kafka
// lets change, so that scripts which tune them go on working.
var reaches = func() map[string]reach {
	reaches := map[string]reach{}
	for _, synonyms := range topicSynonyms {
		reaches[synonyms[0]] = anyNode
	}
	for _, name := range []string{
		"auto.create.topics.enable", "delete.topic.enable", "num.partitions", "default.replication.factor", "fetch.max.bytes",
		"leader.replication.throttled.rate", "follower.replication.throttled.rate", selectorKey,

		"replica.alter.log.dirs.io.max.bytes.per.second", "background.threads", "num.io.threads", "num.network.threads",
		"num.recovery.threads.per.data.dir", "log.cleaner.threads", "log.cleaner.backoff.ms", "log.cleaner.dedupe.buffer.size",
		"log.cleaner.io.buffer.load.factor", "log.cleaner.io.buffer.size", "log.cleaner.io.max.bytes.per.second",
	} {
		reaches[name] = anyNode
	}
	// Elections depend on these, so nodes must not differ.
	reaches[minISRKey], reaches[uncleanKey] = wholeCluster, wholeCluster
	return reaches
}()

// With returns the file's settings, overlaid by those that clients have set for the cluster and then by those for this
// node. They replace any that c has. What would not pass [CheckBroker] is left out, as another release may have stored it.
func (c *Config) With(cluster, node map[string]string) *Config {
	next := *c
	next.ofCluster, next.ofNode = dynamicSettings(cluster, false), dynamicSettings(node, true)
	next.settings = settings{}
	for _, layer := range []settings{next.ofFile, next.ofCluster, next.ofNode} {
		maps.Copy(next.settings, layer)
	}
	next.readDynamic()
	return &next
}

func dynamicSettings(configs map[string]string, ofNode bool) settings {
	layer := settings{}
	for name, written := range configs {
		if value, err := parseDynamic(name, written, ofNode); err == nil {
			layer[name] = setting{name: name, value: value}
		}
	}
	return layer
}

// readDynamic fills in the fields that clients may change.
func (c *Config) readDynamic() {
	s := c.settings
	c.NumPartitions = int32(s.number("num.partitions"))
	c.DefaultReplicationFactor = int16(toNumber(c.brokerValue(brokerKeys.must("default.replication.factor"))))
	c.AutoCreateTopics = s.flag("auto.create.topics.enable")
	c.DeleteTopics = s.flag("delete.topic.enable")
	c.FetchMaxBytes = int(s.number("fetch.max.bytes"))
	c.FetchFromFollowers = s.text(selectorKey) == rackAwareSelector
	c.LeaderThrottle, c.FollowerThrottle = s.rate("leader.replication.throttled.rate"), s.rate("follower.replication.throttled.rate")
}

// CheckBroker returns the first fault in the configs that a client gives one node, or else the whole cluster.
func CheckBroker(configs map[string]string, ofNode bool) error {
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		if _, err := parseDynamic(name, configs[name], ofNode); err != nil {
			return err
		}
	}
	return nil
}

func parseDynamic(name, written string, ofNode bool) (string, error) {
	d, known := brokerKeys.byName[name]
	if !known {
		d, known = forListener(name)
	}
	switch {
	case !known && topicSynonyms[name] != nil:
		return "", fmt.Errorf("%s is a topic's config; set %s to give topics a default", name, topicSynonyms[name][0])
	case !known:
		return "", fmt.Errorf("unknown broker config %.100q; the nearest is %s", name, brokerKeys.nearest(name))
	case reaches[name] == fileOnly:
		return "", fmt.Errorf("%w: %.100s; %s", ErrReadOnly, name, insteadOf(d.name))
	case reaches[name] == wholeCluster && ofNode:
		return "", fmt.Errorf("%s cannot differ between brokers; set it as the cluster's default, or on a topic", name)
	case len(written) > maxDynamicValue:
		return "", fmt.Errorf("the value for %s has %d bytes, and the limit is %d", name, len(written), maxDynamicValue)
	}
	value, err := d.parse(written, exactly)
	if name == selectorKey && value != "" && value != rackAwareSelector {
		err = fmt.Errorf("use %s, or nothing", rackAwareSelector)
	}
	if err != nil {
		return "", fmt.Errorf("invalid value %.100q for broker config %s; %w", written, name, err)
	}
	return value, nil
}

// insteadOf says how to get the effect of a key that only the file can set.
func insteadOf(name string) string {
	for _, synonyms := range topicSynonyms {
		if slices.Contains(synonyms[1:], name) {
			return "set " + synonyms[0] + " instead"
		}
	}
	return "change it in the node's file, and restart the node"
}

// TopicList returns the items of a topic's key, whether its own or inherited, or false if the key is not a list.
func (c *Config) TopicList(overrides map[string]string, name string) ([]string, bool) {
	d, known := topicKeys.byName[name]
	if !known || d.kind != List {
		return nil, false
	}
	return splitList(c.topicValue(d, overrides)), true
}

// BrokerList is [Config.TopicList] for a broker's key.
func (c *Config) BrokerList(configs map[string]string, name string) ([]string, bool) {
	if d, known := brokerKeys.byName[name]; !known || d.kind != List {
		return nil, false
	}
	if value, set := configs[name]; set {
		return splitList(value), true
	}
	return c.settings.list(name), true
}
