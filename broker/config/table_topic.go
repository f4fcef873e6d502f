package config

// topicTable declares every key that a topic may be given.
var topicTable = []section{
	{title: "Retention", keys: []key{
		{"cleanup.policy", List, "delete", cleanupPolicies, "With delete, retention applies. With compact, records must have keys; nothing is compacted yet."},
		{"retention.ms", Long, "604800000", atLeast(-1), "A segment is deleted once its newest record is this old. -1 is no limit."},
		{"retention.bytes", Long, "-1", anything, "A partition's oldest segment is deleted if this many bytes would remain. -1 is no limit."},
		{"segment.bytes", Int, "1073741824", atLeast(1 << 20), "The size at which a new segment is begun."},
		{"segment.ms", Long, "604800000", atLeast(1), "The age at which a new segment is begun."},
	}},
	{title: "Writes", keys: []key{
		{"max.message.bytes", Int, "1048588", atLeast(0), "The largest batch, as sent and as stored."},
		{"max.decompressed.message.bytes", Int, "2147483639", between(1, 2147483639), "The most that a compressed batch may expand to."},
		{"message.timestamp.type", String, "CreateTime", timestampTypes, "Whether records keep the producer's timestamps or take the broker's."},
		{"message.timestamp.before.max.ms", Long, maxLong, atLeast(0), "How far a producer's timestamp may be behind the broker's clock."},
		{"message.timestamp.after.max.ms", Long, "3600000", atLeast(0), "How far a producer's timestamp may be ahead of the broker's clock."},
		{"compression.type", String, "producer", compressionTypes, "The codec that batches are stored in. Any but producer makes the broker recompress those that differ."},
		{"compression.gzip.level", Int, "-1", gzipLevels, "The level for recompressing with gzip. -1 is the codec's own default."},
		{"compression.lz4.level", Int, "9", between(1, 17), "The level for recompressing with lz4."},
		{"compression.zstd.level", Int, "3", between(-131072, 22), "The level for recompressing with zstd."},
		{"min.insync.replicas", Int, "1", atLeast(1), "The replicas that must be in sync for a write with acks=all. It counts as no more than the topic has. Unless something sets it, it is 2 from three replicas."},
	}},
	{title: "Replication", keys: []key{
		{"unclean.leader.election.enable", Boolean, "false", anything, "Whether a replica that is not in sync may lead when no other can. That loses acknowledged records."},
		{"leader.replication.throttled.replicas", List, "", throttledReplicas, "The replicas that, when they lead, keep to leader.replication.throttled.rate."},
		{"follower.replication.throttled.replicas", List, "", throttledReplicas, "The replicas that, when they follow, keep to follower.replication.throttled.rate."},
	}},
	{title: "Flushing", status: ignored, why: alwaysSynced, keys: []key{
		{"flush.messages", Long, maxLong, atLeast(1), ""},
		{"flush.ms", Long, maxLong, atLeast(0), ""},
	}},
	{title: "Files and indexes", status: ignored, why: ownFiles, keys: []key{
		{"file.delete.delay.ms", Long, "60000", atLeast(0), ""},
		{"index.interval.bytes", Int, "4096", atLeast(0), ""},
		{"preallocate", Boolean, "false", anything, ""},
		{"segment.index.bytes", Int, "10485760", atLeast(4), ""},
		{"segment.jitter.ms", Long, "0", atLeast(0), ""},
	}},
	{title: "Compaction", status: ignored, why: noCompaction, keys: []key{
		{"delete.retention.ms", Long, "86400000", atLeast(0), ""},
		{"max.compaction.lag.ms", Long, maxLong, atLeast(1), ""},
		{"min.cleanable.dirty.ratio", Double, "0.5", between(0, 1), ""},
		{"min.compaction.lag.ms", Long, "0", atLeast(0), ""},
	}},
	{title: "Tiered storage", status: ignored, why: noTiers, keys: []key{
		{"local.retention.bytes", Long, "-2", atLeast(-2), ""},
		{"local.retention.ms", Long, "-2", atLeast(-2), ""},
		{"remote.copy.lag.bytes", Long, "-1", atLeast(-1), ""},
		{"remote.copy.lag.ms", Long, "0", atLeast(-1), ""},
		{"remote.log.copy.disable", Boolean, "false", anything, ""},
		{"remote.log.delete.on.disable", Boolean, "false", anything, ""},
		{"remote.storage.enable", Boolean, "false", anything, ""},
	}},
	{title: "Share groups", status: ignored, why: noShareGroups, keys: []key{
		{"errors.deadletterqueue.group.enable", Boolean, "false", anything, ""},
	}},
	{title: "Kafka's internal keys", status: ignored, why: kafkaInternals, hidden: true, keys: []key{
		{"internal.segment.bytes", Int, null, anything, ""},
	}},
}

var throttledReplicas = matching("partition:node, or *", `\d{1,10}:\d{1,10}|\*`)

// topicSynonyms are the broker keys that give each topic key its default, the strongest first.
var topicSynonyms = map[string][]string{
	"cleanup.policy":                  {"log.cleanup.policy"},
	"compression.gzip.level":          {"compression.gzip.level"},
	"compression.lz4.level":           {"compression.lz4.level"},
	"compression.type":                {"compression.type"},
	"compression.zstd.level":          {"compression.zstd.level"},
	"delete.retention.ms":             {"log.cleaner.delete.retention.ms"},
	"file.delete.delay.ms":            {"log.segment.delete.delay.ms"},
	"flush.messages":                  {"log.flush.interval.messages"},
	"flush.ms":                        {"log.flush.interval.ms", "log.flush.scheduler.interval.ms"},
	"index.interval.bytes":            {"log.index.interval.bytes"},
	"local.retention.bytes":           {"log.local.retention.bytes"},
	"local.retention.ms":              {"log.local.retention.ms"},
	"max.compaction.lag.ms":           {"log.cleaner.max.compaction.lag.ms"},
	"max.decompressed.message.bytes":  {"max.decompressed.message.bytes"},
	"max.message.bytes":               {"message.max.bytes"},
	"message.timestamp.after.max.ms":  {"log.message.timestamp.after.max.ms"},
	"message.timestamp.before.max.ms": {"log.message.timestamp.before.max.ms"},
	"message.timestamp.type":          {"log.message.timestamp.type"},
	"min.cleanable.dirty.ratio":       {"log.cleaner.min.cleanable.ratio"},
	"min.compaction.lag.ms":           {"log.cleaner.min.compaction.lag.ms"},
	"min.insync.replicas":             {"min.insync.replicas"},
	"preallocate":                     {"log.preallocate"},
	"remote.copy.lag.bytes":           {"log.remote.copy.lag.bytes"},
	"remote.copy.lag.ms":              {"log.remote.copy.lag.ms"},
	"retention.bytes":                 {"log.retention.bytes"},
	"retention.ms":                    {"log.retention.ms", "log.retention.minutes", "log.retention.hours"},
	"segment.bytes":                   {"log.segment.bytes"},
	"segment.index.bytes":             {"log.index.size.max.bytes"},
	"segment.jitter.ms":               {"log.roll.jitter.ms", "log.roll.jitter.hours"},
	"segment.ms":                      {"log.roll.ms", "log.roll.hours"},
	"unclean.leader.election.enable":  {"unclean.leader.election.enable"},
}
