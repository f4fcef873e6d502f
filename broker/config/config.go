// Package config reads Kafka's server.properties, and gives topics their effective settings.
//
// One table, in table.go and the files named after it, declares every key. Parsing, the replies to DescribeConfigs and
// docs/configuration.md are all derived from it.
package config

import (
	"cmp"
	"errors"
	"runtime"
	"time"
)

// Config is a node's settings. Make one with [Load], and do not change it once it is in use.
type Config struct {
	NodeID int32
	Rack   string
	// Listeners serve clients. There is at least one, and the controller's are not among them.
	Listeners []Listener

	// LogDirs, JournalDirs and MetadataDir are absolute. JournalDirs is empty, or has one for each of LogDirs.
	// MetadataDir is empty unless metadata.log.dir is set.
	LogDirs     []string
	JournalDirs []string
	MetadataDir string

	NumPartitions            int32
	DefaultReplicationFactor int16
	AutoCreateTopics         bool
	DeleteTopics             bool
	MaxPartitions            int

	FetchMaxBytes     int
	FetchSessionSlots int

	Storage Storage
	Network Network

	settings settings
}

// Storage is how logs are kept.
type Storage struct {
	Sync              bool
	DirectIO          bool
	AcceptLoss        bool
	TailBytes         int64
	LongRunBytes      int
	MinFreeBytes      int64 // 0: by the size of the volume.
	MaxProducers      int
	RetentionInterval time.Duration
	ProducerExpiry    time.Duration
}

// Network is how connections are served. Loops is at least 1. Any other 0 is left for the node to work out.
type Network struct {
	Loops                    int
	CPUs                     []int
	MaxFrameBytes            int
	MemoryBytes              int64
	MaxConnections           int
	MaxConnectionsPerAddress int
	IdleTimeout              time.Duration
	HandshakeTimeout         time.Duration
	FrameTimeout             time.Duration
	WriteTimeout             time.Duration
	SendBufferBytes          int
	ReceiveBufferBytes       int
	Backlog                  int
}

// Load reads the file at path, unless path is empty, and then overrides, each of the form key=value.
// The error lists the problems found, one to a line, each with its place and its fix. Warnings come with or without it.
func Load(path string, overrides []string) (*Config, []string, error) {
	l := &loader{settings: settings{}}
	if path != "" {
		l.readFile(path)
	}
	l.readOverrides(overrides)
	l.checkSettings()

	c := &Config{settings: l.settings}
	c.NodeID = l.nodeID()
	var controllers []Listener
	c.Listeners, controllers = l.listeners()
	l.checkAlone(c.NodeID, controllers)
	l.directories(c)
	l.plainValues(c)
	if len(l.problems) > 0 {
		return nil, l.warnings, errors.Join(l.problems...)
	}
	return c, l.warnings, nil
}

// plainValues fills in the fields that each depend on one key alone.
func (l *loader) plainValues(c *Config) {
	c.Rack = l.text("broker.rack")
	c.NumPartitions = int32(l.number("num.partitions"))
	c.DefaultReplicationFactor = int16(l.number("default.replication.factor"))
	c.AutoCreateTopics = l.flag("auto.create.topics.enable")
	c.DeleteTopics = l.flag("delete.topic.enable")
	c.MaxPartitions = int(l.number("penstock.max.partitions"))
	c.FetchMaxBytes = int(l.number("fetch.max.bytes"))
	c.FetchSessionSlots = int(l.number("max.incremental.fetch.session.cache.slots"))
	c.Storage = Storage{
		Sync:              l.flag("penstock.sync"),
		DirectIO:          l.flag("penstock.direct.io"),
		AcceptLoss:        l.flag("penstock.recovery.accept.loss"),
		TailBytes:         l.number("penstock.tail.bytes"),
		LongRunBytes:      int(l.number("penstock.long.run.bytes")),
		MinFreeBytes:      l.number("penstock.min.free.bytes"),
		MaxProducers:      int(l.number("penstock.max.producers")),
		RetentionInterval: l.duration("log.retention.check.interval.ms"),
		ProducerExpiry:    l.duration("producer.id.expiration.ms"),
	}
	c.Network = Network{
		Loops:                    int(l.number("penstock.loops")),
		MaxFrameBytes:            int(l.number("socket.request.max.bytes")),
		MemoryBytes:              max(l.number("queued.max.request.bytes"), 0),
		MaxConnections:           int(l.number("max.connections")),
		MaxConnectionsPerAddress: int(l.number("max.connections.per.ip")),
		IdleTimeout:              l.duration("connections.max.idle.ms"),
		HandshakeTimeout:         l.duration("penstock.handshake.timeout.ms"),
		FrameTimeout:             l.duration("penstock.frame.timeout.ms"),
		WriteTimeout:             l.duration("penstock.write.timeout.ms"),
		SendBufferBytes:          int(max(l.number("socket.send.buffer.bytes"), 0)),
		ReceiveBufferBytes:       int(max(l.number("socket.receive.buffer.bytes"), 0)),
		Backlog:                  int(l.number("socket.listen.backlog.size")),
	}
	for _, cpu := range l.list("penstock.loop.cpus") {
		c.Network.CPUs = append(c.Network.CPUs, int(toNumber(cpu)))
	}
	// GOMAXPROCS follows a container's CPU quota, which NumCPU does not.
	c.Network.Loops = cmp.Or(c.Network.Loops, len(c.Network.CPUs), min(runtime.NumCPU(), runtime.GOMAXPROCS(0)))
}
