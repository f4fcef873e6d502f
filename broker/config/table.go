package config

import "slices"

// brokerTable declares every key of server.properties. Names, types, defaults and ranges are those of Kafka 4.4, except
// for keys that start with "penstock." and where a description says otherwise.
var brokerTable = slices.Concat(honouredKeys, securityKeys, ignoredKeys)

var honouredKeys = []section{
	{title: "The node", keys: []key{
		{"node.id", Int, "1", atLeast(0), "This node's number. The data directories record it, so it cannot change later. Only a single node may leave it out."},
		{"broker.id", Int, "-1", atLeast(-1), "The older name of node.id. If both are set they must agree."},
		{"broker.rack", String, null, anything, "The rack or zone that this node is in. The replicas of a partition are spread across racks."},
		{"process.roles", List, "broker,controller", oneOf("broker", "controller"), "A broker holds logs and serves clients. A controller holds the metadata and votes. Kafka has no default."},
		{"controller.quorum.voters", List, "", matching("id@host:port", `\d+@\S+:\d+`), "The controllers, with the addresses of their controller listeners. Give every node the same list. They found the cluster once all of them are up."},
		{"controller.quorum.bootstrap.servers", List, "", matching("host:port", `\S+:\d+`), "The controller listeners at which to look for the cluster. Read if there are no voters. With neither key, the node is a cluster of one."},
		{"zookeeper.connect", String, null, anything, "Never contacted. In a file that names no controllers it stops start-up and prints the lines to add, so that the nodes of one cluster do not each start their own."},
	}},
	{title: "Listeners", keys: []key{
		{"listeners", List, "PLAINTEXT://127.0.0.1:9092", anything, "The ports to open, each as NAME://host:port. An empty host is every interface, which is Kafka's default."},
		{"advertised.listeners", List, null, anything, "The address that clients of each listener are sent to. Without one, a single node gives the address that the client reached, and a node of a cluster gives the listener's host or else the machine's name."},
		{"listener.security.protocol.map", String, "SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT", anything, "The protocol of each listener, as NAME:PROTOCOL. It may list any, but a listener in use must be PLAINTEXT."},
		{"controller.listener.names", List, "", anything, "The listeners that are the controller's. Other nodes use the first. They never serve producers or consumers."},
		{"inter.broker.listener.name", String, null, anything, "The listener through which brokers copy from each other. By default the one named PLAINTEXT, or the only one."},
	}},
	{title: "Replication and failover", keys: []key{
		{"broker.heartbeat.interval.ms", Int, "200", atLeast(1), "How often a node tells the controller that it is alive. It must be below broker.session.timeout.ms. Kafka's default is 2000."},
		{"broker.session.timeout.ms", Int, "1500", atLeast(1), "How long a node may be silent before its partitions get other leaders. One whose port refuses connections loses them at once. Kafka's default is 9000."},
		{"replica.lag.time.max.ms", Long, "30000", atLeast(1), "How long a follower may be behind before it stops counting as in sync."},
		{"num.replica.fetchers", Int, "1", between(1, 64), "The streams over which a node follows each other node."},
		{"auto.leader.rebalance.enable", Boolean, "true", anything, "Whether the controller gives each partition back to its first replica, once that is in sync."},
		{"leader.imbalance.check.interval.seconds", Long, "300", atLeast(1), "How often it looks for partitions to give back."},
		{"replica.selector.class", String, null, anything, "With " + rackAwareSelector + ", a consumer that gives its client.rack is sent to a replica in that rack. No other class has any effect."},
		{"leader.replication.throttled.rate", Long, maxLong, atLeast(0), "The bytes a second that a node sends for throttled replicas, to followers that are not in sync."},
		{"follower.replication.throttled.rate", Long, maxLong, atLeast(0), "The bytes a second that a node takes for throttled replicas that are not in sync."},
	}},
	{title: "Connections", keys: []key{
		{"max.connections", Int, null, atLeast(1), "The most connections held at once. By default, and at most, their share of the limit on open files. Kafka has no cap."},
		{"max.connections.per.ip", Int, null, atLeast(1), "The most connections from one address. By default, three quarters of max.connections."},
		{"connections.max.idle.ms", Long, "600000", nonZero, "How long a connection may be idle before it is closed."},
		{"penstock.handshake.timeout.ms", Long, "30000", atLeast(1), "How long a new connection has to send its first request."},
		{"penstock.frame.timeout.ms", Long, "60000", atLeast(1), "How long a request that has begun may take to arrive."},
		{"penstock.write.timeout.ms", Long, "60000", atLeast(1), "How long a client may leave a reply unread before it is disconnected."},
		{"socket.request.max.bytes", Int, "104857600", atLeast(1), "The largest request. A larger one closes its connection."},
		{"queued.max.request.bytes", Long, "-1", anything, "Memory for the requests and replies of all connections. Reading pauses when it is used up. -1 stands for 256 MiB, where Kafka has no limit."},
		{"socket.send.buffer.bytes", Int, "-1", atLeast(-1), "The send buffer of each socket. -1 lets the kernel size it; Kafka's default is 102400."},
		{"socket.receive.buffer.bytes", Int, "-1", atLeast(-1), "The receive buffer of each socket. -1 lets the kernel size it; Kafka's default is 102400."},
		{"socket.listen.backlog.size", Int, null, atLeast(1), "Connections that may wait to be accepted. By default the kernel's limit; Kafka's default is 50."},
		{"penstock.loops", Int, null, between(1, 1024), "The number of event loops. By default one for each of penstock.loop.cpus, or else for each core that the process may run on."},
		{"penstock.loop.cpus", List, "", matching("CPU numbers", `\d{1,4}`), "The CPUs to pin the loops to, on Linux."},
		{"fetch.max.bytes", Int, "57671680", atLeast(1024), "The most record bytes in a reply to Fetch, unless its first batch alone is larger."},
		{"max.incremental.fetch.session.cache.slots", Int, "1000", atLeast(0), "The most fetch sessions. Further consumers are served without one."},
	}},
	{title: "Storage", keys: []key{
		{"log.dirs", List, null, anything, "The directories that hold logs, best one for each disk. They are created if missing."},
		{"log.dir", List, "./data", anything, "Used if log.dirs is not set. Kafka's default is under /tmp."},
		{"metadata.log.dir", String, null, anything, "The directory that holds the cluster's metadata. By default, the log directory that was listed first at the first start."},
		{"penstock.journal.dirs", List, "", anything, "A directory for the journal of each of log.dirs, in their order, to put journals on other devices. By default each is in its log directory. To move one, stop the node and move the folder named journal."},
		{"penstock.sync", Boolean, "true", anything, "Whether an acknowledgement waits for the device. With false, records survive a crash of the process but not a loss of power."},
		{"penstock.direct.io", Boolean, "true", anything, "Whether writes bypass the page cache, where the file system allows it."},
		{"penstock.tail.bytes", Long, "268435456", atLeast(1 << 20), "Memory for the newest bytes of all logs, taken only as it is needed."},
		{"penstock.long.run.bytes", Int, "262144", atLeast(8192), "A log with this many unsynced bytes syncs its own segment and skips the journal. Lower it when the disk's bandwidth is short."},
		{"penstock.min.free.bytes", Long, null, atLeast(1), "Writes are refused while a volume has less than this free. By default it follows the size of the volume."},
		{"penstock.max.producers", Int, "1048576", atLeast(1), "The most idempotent producers remembered, each counted once for every partition that it writes to."},
		{"penstock.recovery.accept.loss", Boolean, "false", anything, "Start even though acknowledged data is damaged or a directory is gone, and give that data up. Set it for one start only."},
		{"log.retention.check.interval.ms", Long, "300000", atLeast(1), "How often segments are checked against the limits of retention. The scrub comes back after 2,016 times as long, and at least once a week."},
		{"producer.id.expiration.ms", Int, "86400000", atLeast(1), "How long a partition remembers a silent idempotent producer."},
	}},
	{title: "Creating and deleting topics", keys: []key{
		{"auto.create.topics.enable", Boolean, "true", anything, "Whether a client that asks for a missing topic's metadata may create it."},
		{"delete.topic.enable", Boolean, "true", anything, "Whether topics may be deleted."},
		{"num.partitions", Int, "1", atLeast(1), "The partitions of a topic created without a count."},
		{"default.replication.factor", Int, null, between(1, 32767), "The replicas of a topic created without a count. By default the number of controllers that the file names, up to 3. Kafka's default is 1."},
		{"penstock.max.partitions", Int, "200000", atLeast(1), "The most partitions in the cluster."},
	}},
	{title: "Defaults for topics", keys: []key{
		{"log.cleanup.policy", List, "delete", cleanupPolicies, "The default cleanup.policy."},
		{"log.retention.ms", Long, null, nonZero, "The default retention.ms."},
		{"log.retention.minutes", Int, null, nonZero, "Used if log.retention.ms is not set."},
		{"log.retention.hours", Int, "168", nonZero, "Used if neither log.retention.ms nor log.retention.minutes is set."},
		{"log.retention.bytes", Long, "-1", anything, "The default retention.bytes."},
		{"log.segment.bytes", Int, "1073741824", atLeast(1 << 20), "The default segment.bytes."},
		{"log.roll.ms", Long, null, atLeast(1), "The default segment.ms."},
		{"log.roll.hours", Int, "168", atLeast(1), "Used if log.roll.ms is not set."},
		{"message.max.bytes", Int, "1048588", atLeast(0), "The default max.message.bytes."},
		{"max.decompressed.message.bytes", Int, "2147483639", between(1, 2147483639), sameName},
		{"log.message.timestamp.type", String, "CreateTime", timestampTypes, "The default message.timestamp.type."},
		{"log.message.timestamp.before.max.ms", Long, maxLong, atLeast(0), "The default message.timestamp.before.max.ms."},
		{"log.message.timestamp.after.max.ms", Long, "3600000", atLeast(0), "The default message.timestamp.after.max.ms."},
		{"compression.type", String, "producer", compressionTypes, sameName},
		{"compression.gzip.level", Int, "-1", gzipLevels, sameName},
		{"compression.lz4.level", Int, "9", between(1, 17), sameName},
		{"compression.zstd.level", Int, "3", between(-131072, 22), sameName},
		{"min.insync.replicas", Int, "1", atLeast(1), "The default for the topic key of this name. Unless it is set, it is 2 for a partition of three replicas or more, where Kafka has 1. If the files of the brokers differ, the highest counts."},
		{"unclean.leader.election.enable", Boolean, "false", anything, "The default for the topic key of this name. In files, it counts only if every broker's has it."},
	}},
}

const (
	maxInt   = "2147483647"
	maxLong  = "9223372036854775807"
	sameName = "The default for the topic key of this name."
)

var (
	nonZero          = numbers("at least 1, or -1 for no limit", func(n float64) bool { return n != 0 })
	gzipLevels       = numbers("1 to 9, or -1", func(n float64) bool { return n == -1 || n >= 1 && n <= 9 })
	cleanupPolicies  = oneOf("compact", "delete")
	timestampTypes   = oneOf("CreateTime", "LogAppendTime")
	compressionTypes = oneOf("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd")
)

// pluginPrefixes start the keys that Kafka hands to Java plugins unread. Such keys are accepted and ignored.
var pluginPrefixes = []string{"config.providers.", "rsm.config.", "rlmm.config.", "kafka.csv.metrics.", "metrics.context.", "metrics.jmx.", "cruise.control."}
