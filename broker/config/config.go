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
	// Broker and Controller are its roles. It has at least one.
	Broker, Controller bool
	// Voters, or else ControllerServers, name the controllers. If there are voters, a node is among them just if it is a controller.
	Voters            []Voter
	ControllerServers []string

	// Listeners serve clients. A broker has at least one, and any other node has none.
	Listeners []Listener
	// ControllerListeners are a controller's, and other nodes use the first. Only a node that is alone may have none.
	ControllerListeners []Listener
	// InterBrokerListener is the name of the one of Listeners that other brokers use.
	InterBrokerListener string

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

	FetchMaxBytes      int
	FetchSessionSlots  int
	FetchFromFollowers bool
	// LeaderThrottle and FollowerThrottle are in bytes a second, and 0 for no limit.
	LeaderThrottle, FollowerThrottle int64

	Cluster Cluster
	Storage Storage
	Network Network

	alone bool
	// settings are those in effect: the three layers, each laid over the one before.
	settings, ofFile, ofCluster, ofNode settings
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

	c := &Config{settings: l.settings, ofFile: l.settings}
	l.membership(c)
	l.cluster(c)
	l.directories(c)
	l.plainValues(c)
	c.readDynamic()
	if len(l.problems) > 0 {
		return nil, l.warnings, errors.Join(l.problems...)
	}
	return c, l.warnings, nil
}

// plainValues fills in the fields that each depend on one key alone, and are read only at start-up.
func (l *loader) plainValues(c *Config) {
	c.Rack = l.text("broker.rack")
	c.MaxPartitions = int(l.number("penstock.max.partitions"))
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
