package config

import (
	"fmt"
	"math"
	"strings"
	"testing"
)

func TestTopicDefaults(t *testing.T) {
	const week = 7 * 24 * 3_600_000
	c, _ := load(t, "")
	wantEqual(t, "topic", c.Topic(nil), Topic{
		SegmentBytes: 1 << 30, SegmentMs: week, RetentionBytes: -1, RetentionMs: week,
		MaxMessageBytes: 1048588, MaxDecompressedBytes: math.MaxInt32 - 8, MaxBeforeMs: math.MaxInt64, MaxAfterMs: 3_600_000,
		Compression: "producer",
	})
}

func TestRetentionPrecedence(t *testing.T) {
	for _, test := range []struct {
		file  string
		topic map[string]string
		want  int64
	}{
		{"log.retention.hours=2", nil, 7_200_000},
		{"log.retention.minutes=3\nlog.retention.hours=2", nil, 180_000},
		{"log.retention.ms=4\nlog.retention.minutes=3", nil, 4},
		{"log.retention.ms=4", map[string]string{"retention.ms": " 5"}, 5},
		{"log.retention.hours=-1", nil, -1},
		{"log.retention.ms=-9", nil, -1},
		{"log.retention.hours=2147483647", nil, math.MaxInt32 * 3_600_000},
		{"log.retention.ms=4", map[string]string{"cleanup.policy": "compact"}, -1},
		{"log.retention.ms=4", map[string]string{"cleanup.policy": ""}, -1},
		{"log.retention.ms=4\nlog.cleanup.policy=compact", map[string]string{"cleanup.policy": "compact, delete"}, 4},
	} {
		c, _ := load(t, test.file)
		wantEqual(t, fmt.Sprint(test.file, test.topic), c.Topic(test.topic).RetentionMs, test.want)
	}
}

func TestTopicMixesItsOwnSettingsWithTheBrokers(t *testing.T) {
	c, _ := load(t, "compression.zstd.level=7\nlog.roll.hours=1\nlog.retention.bytes=99\nlog.message.timestamp.type=LogAppendTime")
	got := c.Topic(map[string]string{"compression.type": "zstd", "cleanup.policy": "compact"})
	if got.CompressionLevel != 7 || got.SegmentMs != 3_600_000 || !got.Compact || got.RetentionBytes != -1 || !got.LogAppendTime {
		t.Errorf("got %+v", got)
	}
}

func TestCheckTopic(t *testing.T) {
	for configs, want := range map[string]string{
		"cleanup.policy=": "",
		"preallocate=TRUE retention.bytes=-7 remote.copy.lag.ms=-1": "",
		"leader.replication.throttled.replicas=0:1,1:1":             "",
		"retention.msec=1":                                "the nearest is retention.ms",
		"log.retention.ms=1":                              "unknown topic config",
		"retention.ms=":                                   "use a whole number",
		"retention.ms=-2":                                 "at least -1",
		"segment.bytes=1048575":                           "at least 1048576",
		"cleanup.policy=Compact":                          "compact, delete",
		"cleanup.policy=delete,":                          "no empty item",
		"min.cleanable.dirty.ratio=NaN":                   "use a number",
		"compression.gzip.level=0":                        "1 to 9, or -1",
		"min.compaction.lag.ms=5 max.compaction.lag.ms=4": "is above",
	} {
		if err := CheckTopic(pairs(configs)); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v; want %q", configs, err, want)
		}
	}
}

// flatten writes an entry as name=value/source, followed by its synonyms in the same form.
func flatten(e Entry) string {
	var parts []string
	for _, s := range append([]Synonym{{e.Name, e.Value, e.Source}}, e.Synonyms...) {
		value := "null"
		if s.Value != nil {
			value = *s.Value
		}
		parts = append(parts, fmt.Sprintf("%s=%s/%d", s.Name, value, s.Source))
	}
	return strings.Join(parts, " ")
}

func TestDescribeTracesEachValue(t *testing.T) {
	c, _ := load(t, "log.retention.hours=1\nlog.retention.minutes=2\nlog.segment.bytes=2000000\nbroker.id=3\nssl.key.password=x")
	p := Policy{MinISR: 1}
	topic := map[string]string{"segment.bytes": "3000000", "min.cleanable.dirty.ratio": "1"}
	for want, entries := range map[string][]Entry{
		"retention.ms=120000/4 log.retention.minutes=2/4 log.retention.hours=1/4":                                    c.DescribeTopic(p, topic, "retention.ms", "retention.ms", "unknown"),
		"segment.bytes=3000000/1 segment.bytes=3000000/1 log.segment.bytes=2000000/4 log.segment.bytes=1073741824/5": c.DescribeTopic(p, topic, "segment.bytes"),
		"min.cleanable.dirty.ratio=1.0/1 min.cleanable.dirty.ratio=1.0/1 log.cleaner.min.cleanable.ratio=0.5/5":      c.DescribeTopic(p, topic, "min.cleanable.dirty.ratio"),
		"segment.ms=604800000/5":                          c.DescribeTopic(p, topic, "segment.ms", "internal.segment.bytes"),
		"node.id=3/4 node.id=3/4 node.id=1/5":             c.DescribeBroker(p, "node.id"),
		"ssl.key.password=null/4 ssl.key.password=null/4": c.DescribeBroker(p, "ssl.key.password"),
		"log.retention.ms=null/5":                         c.DescribeBroker(p, "log.retention.ms"),
		"min.insync.replicas=1/3 min.insync.replicas=1/3": c.DescribeCluster(p),
	} {
		if len(entries) != 1 {
			t.Fatalf("got %d entries; want only %s", len(entries), want)
		}
		wantEqual(t, "entry", flatten(entries[0]), want)
	}
}
