package config

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Topic is the settings in effect for a topic.
type Topic struct {
	SegmentBytes int64
	SegmentMs    int64
	// RetentionBytes and RetentionMs are -1 for no limit, as they are whenever cleanup.policy lacks delete.
	RetentionBytes int64
	RetentionMs    int64
	Compact        bool

	MaxMessageBytes      int
	MaxDecompressedBytes int64
	LogAppendTime        bool
	MaxBeforeMs          int64
	MaxAfterMs           int64
	Compression          string // producer, uncompressed, gzip, snappy, lz4 or zstd.
	CompressionLevel     int    // 0 for a codec that has no levels.

	// LeaderThrottled and FollowerThrottled report whether a replica is throttled. Each is nil if none is.
	LeaderThrottled, FollowerThrottled func(partition, node int32) bool
}

// Topic returns the settings of a topic that was given overrides. They should have passed [CheckTopic].
func (c *Config) Topic(overrides map[string]string) Topic {
	text := func(name string) string { return c.topicValue(topicKeys.must(name), overrides) }
	number := func(name string) int64 { return toNumber(text(name)) }
	policy := splitList(text("cleanup.policy"))
	t := Topic{
		SegmentBytes:         number("segment.bytes"),
		SegmentMs:            number("segment.ms"),
		RetentionBytes:       -1,
		RetentionMs:          -1,
		Compact:              slices.Contains(policy, "compact"),
		MaxMessageBytes:      int(number("max.message.bytes")),
		MaxDecompressedBytes: number("max.decompressed.message.bytes"),
		LogAppendTime:        text("message.timestamp.type") == "LogAppendTime",
		MaxBeforeMs:          number("message.timestamp.before.max.ms"),
		MaxAfterMs:           number("message.timestamp.after.max.ms"),
		Compression:          text("compression.type"),
		LeaderThrottled:      throttled(text("leader.replication.throttled.replicas")),
		FollowerThrottled:    throttled(text("follower.replication.throttled.replicas")),
	}
	if slices.Contains(policy, "delete") {
		t.RetentionBytes, t.RetentionMs = max(number("retention.bytes"), -1), number("retention.ms")
	}
	if level, ok := topicKeys.byName["compression."+t.Compression+".level"]; ok {
		t.CompressionLevel = int(number(level.name))
	}
	return t
}

func throttled(list string) func(partition, node int32) bool {
	if list == "" {
		return nil
	}
	all, listed := false, map[[2]int64]bool{}
	for _, item := range splitList(list) {
		if partition, node, ok := strings.Cut(item, ":"); ok {
			listed[[2]int64{toNumber(partition), toNumber(node)}] = true
		} else {
			all = true
		}
	}
	return func(partition, node int32) bool { return all || listed[[2]int64{int64(partition), int64(node)}] }
}

// topicValue is the topic's own value, or else that of the strongest broker key that is set, or else the default.
func (c *Config) topicValue(d declared, overrides map[string]string) string {
	if value, ok := d.override(overrides); ok {
		return value
	}
	s, ok := c.settings.first(topicSynonyms[d.name]...)
	switch {
	case !ok:
		return d.fallback
	case d.name == "retention.ms" || unitOf(s.name) != time.Millisecond: // Any negative retention is -1.
		return strconv.FormatInt(max(toNumber(s.value)*unitOf(s.name).Milliseconds(), -1), 10)
	}
	return s.value
}

func (d declared) override(overrides map[string]string) (string, bool) {
	written, ok := overrides[d.name]
	if !ok {
		return "", false
	}
	value, err := d.parse(written, exactly)
	return value, err == nil
}

// unitOf reads the unit of a length of time from its key. Those above a millisecond have 32 bits, so none overflows.
func unitOf(name string) time.Duration {
	switch {
	case strings.HasSuffix(name, ".hours"):
		return time.Hour
	case strings.HasSuffix(name, ".minutes"):
		return time.Minute
	}
	return time.Millisecond
}

// CheckTopic returns the first fault in the configs that a client gives a topic.
func CheckTopic(configs map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		d, ok := topicKeys.byName[name]
		if !ok {
			return fmt.Errorf("unknown topic config %.100q; the nearest is %s", name, topicKeys.nearest(name))
		}
		if len(configs[name]) > math.MaxInt16 { // No more fits in a reply to DescribeConfigs.
			return fmt.Errorf("the value for %s has %d bytes, and the limit is %d", name, len(configs[name]), math.MaxInt16)
		}
		if _, err := d.parse(configs[name], exactly); err != nil {
			return fmt.Errorf("invalid value %.100q for topic config %s; %w", configs[name], name, err)
		}
	}
	least, _ := topicKeys.must("min.compaction.lag.ms").override(configs)
	if most, ok := topicKeys.must("max.compaction.lag.ms").override(configs); ok && toNumber(least) > toNumber(most) {
		return errors.New("min.compaction.lag.ms is above max.compaction.lag.ms; lower the one or raise the other")
	}
	return nil
}
