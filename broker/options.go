package broker

import (
	"path/filepath"
	"slices"

	"penstock/broker/config"
	"penstock/engine"
	"penstock/engine/batch"
	"penstock/engine/disk"
	"penstock/net/loop"
	"penstock/replication"
	"penstock/replication/controller"
	"penstock/replication/metadata"
	"penstock/replication/quorum"
)

// This file turns the configuration into what the layers below take, since they know nothing of Kafka's keys.

func (n *Node) engineOptions(logs []*directory) engine.Options {
	var dirs, journalFolders []string
	for _, d := range logs {
		dirs = append(dirs, d.path)
		if d.journal != nil { // A journal has its folder to itself, and the directory also holds a lock and an identity.
			journalFolders = append(journalFolders, filepath.Join(d.journal.path, "journal"))
		}
	}
	s := n.config.Storage
	return engine.Options{
		FS:                disk.OS,
		Dirs:              dirs,
		JournalDirs:       journalFolders,
		NoSync:            !s.Sync,
		Buffered:          !s.DirectIO,
		AcceptLoss:        s.AcceptLoss,
		TailBytes:         s.TailBytes,
		LongRunBytes:      s.LongRunBytes,
		OpenFiles:         n.limits.engineFiles,
		MaxProducers:      s.MaxProducers,
		MinFreeBytes:      s.MinFreeBytes,
		RetentionInterval: s.RetentionInterval,
		ProducerExpiry:    s.ProducerExpiry,
		Logger:            n.logger,
	}
}

func (n *Node) loopOptions() loop.Options {
	c := n.config.Network
	return loop.Options{
		Loops:                    c.Loops,
		CPUs:                     c.CPUs,
		MaxFrameBytes:            c.MaxFrameBytes,
		MemoryBytes:              c.MemoryBytes,
		MaxConnections:           n.limits.connections,
		MaxConnectionsPerAddress: c.MaxConnectionsPerAddress,
		IdleTimeout:              c.IdleTimeout,
		HandshakeTimeout:         c.HandshakeTimeout,
		FrameTimeout:             c.FrameTimeout,
		WriteTimeout:             c.WriteTimeout,
		SendBufferBytes:          c.SendBufferBytes,
		ReceiveBufferBytes:       c.ReceiveBufferBytes,
		Backlog:                  c.Backlog,
		Logger:                   n.logger,
	}
}

func (n *Node) controllerLoopOptions() loop.Options {
	o := n.loopOptions()
	o.Loops, o.CPUs = 1, nil
	o.MaxConnections, o.MaxConnectionsPerAddress = n.limits.controls, 0
	return o
}

func (n *Node) quorumOptions() quorum.Options {
	c := n.config
	o := quorum.Options{
		NodeID: c.NodeID, Controller: c.Controller, Servers: c.ControllerServers, Cluster: n.layout.cluster,
		Heartbeat: c.Cluster.Heartbeat, Lease: c.Cluster.Lease, Logger: n.logger,
	}
	if c.Alone() {
		o.Servers = nil // Its one entry is this node, perhaps by another name.
	}
	if c.Controller {
		o.Dir = n.layout.metadataPath()
	}
	if len(n.ports.controllers) > 0 {
		o.Address = n.ports.controllers[0].remote()
	}
	for _, voter := range c.Voters {
		o.Voters = append(o.Voters, quorum.Voter{Node: voter.Node, Address: voter.Address})
		if voter.Node == c.NodeID {
			o.Address = voter.Address
		}
	}
	return o
}

// controllersOf returns the addresses at which a node looks for its cluster.
func controllersOf(cfg *config.Config) []string {
	addresses := slices.Clone(cfg.ControllerServers)
	for _, voter := range cfg.Voters {
		addresses = append(addresses, voter.Address)
	}
	return addresses
}

func (n *Node) controllerOptions() controller.Options {
	return controller.Options{
		MaxPartitions:     n.config.MaxPartitions,
		OnChange:          n.feed.publish,
		Lease:             n.config.Cluster.Lease,
		RebalanceInterval: n.config.Cluster.RebalanceInterval,
		Refuses:           n.refuses,
		Logger:            n.logger,
	}
}

func (n *Node) registration() controller.Registration {
	c := n.config
	node := metadata.Node{
		ID: c.NodeID, Rack: c.Rack, Directories: n.layout.logIDs(), PeerAddress: n.ports.interBroker(c).remote(),
		Defaults: metadata.Policy{MinISR: c.Cluster.MinISR, Unclean: c.Cluster.Unclean},
	}
	for _, p := range n.ports.clients {
		// With every interface bound and none advertised the host stays empty, and depends on how a client came.
		node.Endpoints = append(node.Endpoints, metadata.Endpoint{Listener: p.Name, Host: p.knownHost(), Port: p.remotePort()})
	}
	return controller.Registration{Node: node, ClusterID: n.layout.cluster, AcceptLoss: c.Storage.AcceptLoss}
}

func (n *Node) replicaOptions() replication.Options {
	return replication.Options{
		Self:   n.self,
		Engine: n.engine,
		Logger: n.logger,
		Settings: func(overrides map[string]string) replication.Settings {
			return replicaSettings(n.feed.config().Topic(overrides))
		},
		Dial:       n.dialLeader,
		Propose:    n.controller.Submit,
		Leaseless:  n.quorum.Leaseless,
		MaxLag:     n.config.Cluster.MaxLag,
		Streams:    n.config.Cluster.Streams,
		AcceptLoss: n.config.Storage.AcceptLoss,
	}
}

// codecs has no entry for "producer", under which batches are stored as they come.
var codecs = map[string]batch.Codec{
	"uncompressed": batch.None, "gzip": batch.Gzip, "snappy": batch.Snappy, "lz4": batch.LZ4, "zstd": batch.Zstd,
}

func replicaSettings(t config.Topic) replication.Settings {
	codec, recompress := codecs[t.Compression]
	return replication.Settings{
		Log: engine.LogConfig{
			SegmentBytes: t.SegmentBytes, SegmentMs: t.SegmentMs, RetentionBytes: t.RetentionBytes, RetentionMs: t.RetentionMs,
		},
		Rules: batch.Rules{
			MaxBytes:             t.MaxMessageBytes,
			MaxDecompressedBytes: t.MaxDecompressedBytes,
			LogAppendTime:        t.LogAppendTime,
			MaxBeforeMs:          t.MaxBeforeMs,
			MaxAfterMs:           t.MaxAfterMs,
			RequireKeys:          t.Compact,
			Recompress:           recompress,
			Codec:                codec,
			Level:                t.CompressionLevel,
		},
		LeaderThrottled:   t.LeaderThrottled,
		FollowerThrottled: t.FollowerThrottled,
	}
}
