package quorum

import "penstock/replication/metadata"

// A snapshot is due when the entries since the last one weigh snapshotWeight. An entry's weight stands for the room
// that it takes and the time to replay it: its bytes, plus these.
const (
	snapshotWeight = 1 << 20
	entryWeight    = 1 << 10
	verdictWeight  = 16
	visitWeight    = 32 // For each partition that is looked at.
	copyWeight     = 4  // For each partition of a topic that changes.
)

func (e entry) weight() int { return entryWeight + len(e.command) + verdictWeight*len(e.verdicts) }

// replayWeight stands for the work that a command's size does not show.
func replayWeight(c metadata.Command, before, after *metadata.Image) (weight int) {
	switch c.(type) {
	case metadata.RegisterNode, metadata.SetNodeStates, metadata.UnregisterNode, metadata.SetConfigs:
		return visitWeight * after.PartitionCount()
	}
	for _, topic := range after.Changes(before) {
		if topic != nil {
			weight += copyWeight * len(topic.Partitions)
		}
	}
	return weight
}
