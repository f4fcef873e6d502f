package api

import (
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/net/loop"
	"penstock/net/peer"
	"penstock/net/wire"
)

// Limits on a request's frame. kmsg can take a hundred bytes of memory for each byte that it decodes, so cold APIs get
// far less than socket.request.max.bytes.
const (
	plainFrameBytes = 256 << 10     // A few strings of the greatest length.
	listFrameBytes  = 4 << 20       // Tens of thousands of topics or partitions.
	fetchFrameBytes = 16 << 20      // The same lists, decoded in place, but on the loop.
	dataFrameBytes  = math.MaxInt32 // Only the loop's own limit applies.
)

// api declares one of Kafka's APIs. Every version from min to max is served: some clients look only at the maximum.
type api struct {
	key      kmsg.Key // Also gives the name.
	min, max int16
	// listedFromZero advertises the versions below min too, though they are refused. Kafka does the same for Produce,
	// since librdkafka sends gzip, snappy and lz4 uncompressed unless it sees version 0.
	listedFromZero bool
	frameBytes     int
	overlaps       bool // It may start before the requests ahead of it are answered.
	handle         handler

	flexibleFrom int16 // Set by newRegistry.
}

// handler serves a request on the connection's loop. It borrows body.
type handler func(c *connection, h wire.Header, body []byte) loop.Outcome

// apis declares all that the server speaks, in the order of the keys.
func (s *Server) apis() []api {
	return []api{
		{key: kmsg.Produce, min: 3, max: 13, frameBytes: dataFrameBytes, handle: (*connection).produce,
			listedFromZero: true, overlaps: true},
		{key: kmsg.Fetch, min: 4, max: 18, frameBytes: fetchFrameBytes, handle: (*connection).fetch},
		{key: kmsg.ListOffsets, min: 1, max: 11, frameBytes: listFrameBytes, handle: cold(s.listOffsets)},
		{key: kmsg.Metadata, min: 0, max: 13, frameBytes: listFrameBytes, handle: cold(s.metadata)},
		{key: kmsg.FindCoordinator, min: 0, max: 6, frameBytes: plainFrameBytes, handle: cold(s.findCoordinator)},
		{key: kmsg.ApiVersions, min: 0, max: 5, frameBytes: plainFrameBytes, handle: cold(s.apiVersions)},
		{key: kmsg.CreateTopics, min: 0, max: 7, frameBytes: listFrameBytes, handle: cold(s.createTopics)},
		{key: kmsg.DeleteTopics, min: 0, max: 6, frameBytes: listFrameBytes, handle: cold(s.deleteTopics)},
		{key: kmsg.DeleteRecords, min: 0, max: 2, frameBytes: listFrameBytes, handle: cold(s.deleteRecords)},
		{key: kmsg.InitProducerID, min: 0, max: 5, frameBytes: plainFrameBytes, handle: cold(s.initProducerID)},
		{key: kmsg.OffsetForLeaderEpoch, min: 2, max: 4, frameBytes: listFrameBytes, handle: cold(s.offsetForLeaderEpoch)},
		{key: kmsg.DescribeConfigs, min: 0, max: 4, frameBytes: listFrameBytes, handle: cold(s.describeConfigs)},
		{key: kmsg.AlterConfigs, min: 0, max: 2, frameBytes: listFrameBytes, handle: cold(s.alterConfigs)},
		{key: kmsg.DescribeLogDirs, min: 0, max: 5, frameBytes: listFrameBytes, handle: cold(s.describeLogDirs)},
		{key: kmsg.CreatePartitions, min: 0, max: 3, frameBytes: listFrameBytes, handle: cold(s.createPartitions)},
		{key: kmsg.ElectLeaders, min: 0, max: 2, frameBytes: listFrameBytes, handle: cold(s.electLeaders)},
		{key: kmsg.IncrementalAlterConfigs, min: 0, max: 1, frameBytes: listFrameBytes, handle: cold(s.incrementalAlterConfigs)},
		{key: kmsg.AlterPartitionAssignments, min: 0, max: 1, frameBytes: listFrameBytes, handle: cold(s.alterPartitionReassignments)},
		{key: kmsg.ListPartitionReassignments, min: 0, max: 0, frameBytes: listFrameBytes, handle: cold(s.listPartitionReassignments)},
		{key: kmsg.DescribeQuorum, min: 0, max: 2, frameBytes: plainFrameBytes, handle: cold(s.describeQuorum)},
		{key: kmsg.DescribeCluster, min: 0, max: 2, frameBytes: plainFrameBytes, handle: cold(s.describeCluster)},
		{key: kmsg.UnregisterBroker, min: 0, max: 0, frameBytes: plainFrameBytes, handle: cold(s.unregisterBroker)},
		{key: kmsg.AddRaftVoter, min: 0, max: 1, frameBytes: plainFrameBytes, handle: cold(s.addRaftVoter)},
		{key: kmsg.RemoveRaftVoter, min: 0, max: 0, frameBytes: plainFrameBytes, handle: cold(s.removeRaftVoter)},
	}
}

// controllerKeys are the APIs that a controller's listener serves too: those that need only the metadata.
var controllerKeys = []kmsg.Key{
	kmsg.ApiVersions, kmsg.DescribeCluster, kmsg.DescribeQuorum, kmsg.AddRaftVoter, kmsg.RemoveRaftVoter,
	kmsg.UnregisterBroker, kmsg.DescribeConfigs, kmsg.AlterConfigs, kmsg.IncrementalAlterConfigs,
	kmsg.ElectLeaders, kmsg.AlterPartitionAssignments, kmsg.ListPartitionReassignments,
}

// registry is indexed by key, with nil for the keys that are not served.
type registry []*api

func newRegistry(apis []api) registry {
	r := make(registry, kmsg.MaxKey+1)
	for _, a := range apis {
		a.flexibleFrom = firstFlexibleVersion(a.key)
		r[a.key] = &a
	}
	return r
}

func firstFlexibleVersion(key kmsg.Key) int16 {
	req := key.Request()
	for version := range req.MaxVersion() + 1 {
		if req.SetVersion(version); req.IsFlexible() {
			return version
		}
	}
	return math.MaxInt16
}

// admit finds the API for a frame of size bytes that starts with head, or says why the connection must close.
func (r registry) admit(head []byte, size int) (a *api, version int16, err error) {
	key, version, ok := wire.Peek(head)
	if !ok {
		return nil, 0, wire.ErrShort
	}
	if key == peer.Key && size <= peer.MaxFrameBytes {
		return &greeting, version, nil
	}
	if key < 0 || int(key) >= len(r) || r[key] == nil {
		return nil, 0, fmt.Errorf("API key %d (%s) is not served", key, kmsg.NameForKey(key))
	}
	a = r[key]
	// A client cannot know which versions of ApiVersions we speak before it has asked, so any gets an answer.
	if !a.serves(version) && a.key != kmsg.ApiVersions {
		return nil, 0, fmt.Errorf("%s version %d is not served; use a client that speaks one from %d to %d",
			a.key.Name(), version, a.min, a.max)
	}
	if size > a.frameBytes {
		return nil, 0, fmt.Errorf("a %s request of %d bytes is above the limit of %d; split it into several",
			a.key.Name(), size, a.frameBytes)
	}
	return a, version, nil
}

func (a *api) serves(version int16) bool { return a.min <= version && version <= a.max }
