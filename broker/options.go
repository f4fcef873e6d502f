package broker

import (
	"cmp"
	"path/filepath"

	"penstock/broker/config"
	"penstock/engine"
	"penstock/engine/batch"
	"penstock/engine/disk"
	"penstock/net/loop"
	"penstock/replication"
	"penstock/replication/controller"
	"penstock/replication/metadata"
)

// This file turns the configuration into what the layers below take, since they know nothing of Kafka's keys.

func (n *Node) engineOptions(limits limits) engine.Options {
	var journalFolders []string // A journal has its folder to itself, and the directory also holds a lock and an identity.
	for _, dir := range n.config.JournalDirs {
		journalFolders = append(journalFolders, filepath.Join(dir, "journal"))
	}
	s := n.config.Storage
	return engine.Options{
		FS:                disk.OS,
		Dirs:              n.config.LogDirs,
		JournalDirs:       journalFolders,
		NoSync:            !s.Sync,
		Buffered:          !s.DirectIO,
		AcceptLoss:        s.AcceptLoss,
		TailBytes:         s.TailBytes,
		LongRunBytes:      s.LongRunBytes,
		OpenFiles:         limits.engineFiles,
		MaxProducers:      s.MaxProducers,
		MinFreeBytes:      s.MinFreeBytes,
		RetentionInterval: s.RetentionInterval,
		ProducerExpiry:    s.ProducerExpiry,
		Logger:            n.logger,
	}
}

func (n *Node) loopOptions(limits limits) loop.Options {
	c := n.config.Network
	return loop.Options{
		Loops:                    c.Loops,
		CPUs:                     c.CPUs,
		MaxFrameBytes:            c.MaxFrameBytes,
		MemoryBytes:              c.MemoryBytes,
		MaxConnections:           limits.connections,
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

func (n *Node) registration(l *layout) controller.Registration {
	node := metadata.Node{ID: n.config.NodeID, Rack: n.config.Rack, Directories: l.logIDs()}
	for _, listener := range n.config.Listeners {
		node.Endpoints = append(node.Endpoints, metadata.Endpoint{
			Listener: listener.Name, Host: listener.AdvertisedHost, Port: cmp.Or(listener.AdvertisedPort, listener.Port),
		})
	}
	return controller.Registration{Node: node, ClusterID: l.cluster, AcceptLoss: n.config.Storage.AcceptLoss}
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
		MinISR: t.MinISR,
	}
}
