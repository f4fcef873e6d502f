package broker

import (
	"penstock/engine"
	"penstock/engine/disk"
	"penstock/replication/controller"
	"penstock/replication/metadata"
	"penstock/replication/quorum"
)

// These open a node to the tests of whole clusters, which are outside the package because the harness imports it.

func (n *Node) Controller() *controller.Controller { return n.controller }
func (n *Node) Quorum() *quorum.Quorum             { return n.quorum }
func (n *Node) Self() metadata.Member              { return n.self }

func (n *Node) Log(topic string, partition int32) *engine.Log {
	return n.replicas.Topic([]byte(topic)).Partition(partition).Log()
}

var BootID = bootID

// UnsyncedSince returns the boot id that a directory is marked with.
func UnsyncedSince(dir string) (string, error) {
	id, err := readIdentity(disk.OS, dir)
	return id.unsynced, err
}

// MarkUnsynced leaves a stopped node's directory as a crash in that boot would.
func MarkUnsynced(dir, boot string) error {
	id, err := readIdentity(disk.OS, dir)
	if err != nil {
		return err
	}
	id.unsynced = boot
	return (&layout{files: disk.OS}).write(&directory{path: dir, wanted: id})
}
