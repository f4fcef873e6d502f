package tests

import (
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"penstock/tests/harness"
)

var advertisedVersions = map[kmsg.Key][2]int16{
	kmsg.Produce: {0, 13}, kmsg.Fetch: {4, 18}, kmsg.ListOffsets: {1, 11}, kmsg.Metadata: {0, 13},
	kmsg.FindCoordinator: {0, 6}, kmsg.ApiVersions: {0, 5}, kmsg.CreateTopics: {0, 7}, kmsg.DeleteTopics: {0, 6},
	kmsg.InitProducerID: {0, 5}, kmsg.OffsetForLeaderEpoch: {2, 4}, kmsg.DescribeConfigs: {0, 4},
	kmsg.DescribeCluster: {0, 2}, kmsg.DeleteRecords: {0, 2}, kmsg.DescribeLogDirs: {0, 5},
	kmsg.AlterConfigs: {0, 2}, kmsg.IncrementalAlterConfigs: {0, 1}, kmsg.CreatePartitions: {0, 3},
	kmsg.ElectLeaders: {0, 2}, kmsg.AlterPartitionAssignments: {0, 1}, kmsg.ListPartitionReassignments: {0, 0},
	kmsg.DescribeQuorum: {0, 2}, kmsg.UnregisterBroker: {0, 0}, kmsg.AddRaftVoter: {0, 1}, kmsg.RemoveRaftVoter: {0, 0},
}

func apiVersionsOf(version int16) *kmsg.ApiVersionsRequest {
	return &kmsg.ApiVersionsRequest{Version: version, ClientSoftwareName: "a-test", ClientSoftwareVersion: "1.0", NodeID: -1}
}

// receiveFrame reads one response, without its size.
func receiveFrame(r io.Reader) ([]byte, error) {
	var size [4]byte
	if _, err := io.ReadFull(r, size[:]); err != nil {
		return nil, err
	}
	frame := make([]byte, binary.BigEndian.Uint32(size[:]))
	_, err := io.ReadFull(r, frame)
	return frame, err
}

func TestAPIVersionsListsWhatIsServed(t *testing.T) {
	c := harness.Start(t).Dial()
	for version := range int16(6) {
		resp := c.Do(apiVersionsOf(version)).(*kmsg.ApiVersionsResponse)
		got := map[kmsg.Key][2]int16{}
		for _, api := range resp.ApiKeys {
			got[kmsg.Key(api.ApiKey)] = [2]int16{api.MinVersion, api.MaxVersion}
		}
		if resp.ErrorCode != 0 || !maps.Equal(got, advertisedVersions) || resp.FinalizedFeaturesEpoch != -1 {
			t.Errorf("version %d: got %+v", version, resp)
		}
	}
}

func TestEveryAdvertisedVersionIsAnsweredAndNoOther(t *testing.T) {
	b := harness.Start(t)
	served := b.Dial()
	for key := range kmsg.Key(kmsg.MaxKey + 1) {
		versions, advertised := advertisedVersions[key]
		if key == kmsg.Produce {
			versions[0] = 3
		}
		for version := versions[0] - 1; version <= versions[1]+1 && key.Request() != nil; version++ {
			req := key.Request()
			req.SetVersion(version)
			if produce, ok := req.(*kmsg.ProduceRequest); ok {
				produce.Acks = 1
			}
			switch {
			case advertised && versions[0] <= version && version <= versions[1]:
				served.Do(req)
			case key != kmsg.ApiVersions:
				c := b.Dial()
				sendBytes(t, c, frameOf(req))
				c.ExpectClosed()
			}
		}
	}
}

func TestAPIVersionsFromTheFuture(t *testing.T) {
	c := harness.Start(t).Dial()
	sendBytes(t, c, resized([]byte("....\x00\x12\x00\x63\x00\x00\x00\x07\xff\xff\x00\xff\xff\xff not a body we know")))
	got, err := receiveFrame(c.Raw())
	if want := "\x00\x00\x00\x07" + "\x00\x23" + "\x00\x00\x00\x01" + "\x00\x12\x00\x00\x00\x05"; err != nil || string(got) != want {
		t.Errorf("got %x and error %v; want %x", got, err, want)
	}
	c.Do(apiVersionsOf(3))
}

func TestAPIVersionsChecksWhatTheClientSays(t *testing.T) {
	c := harness.Start(t).Dial()
	cluster := c.Do(&kmsg.MetadataRequest{Version: 9}).(*kmsg.MetadataResponse)
	ours, node := cluster.ClusterID, cluster.Brokers[0].NodeID
	invalid, rebootstrap := kerr.InvalidRequest.Code, kerr.RebootstrapRequired.Code
	for _, tc := range []struct {
		name, version string
		cluster       *string
		node          int32
		want          int16
	}{
		{"", "1", nil, -1, invalid},
		{"two words", "1", nil, -1, invalid},
		{"x", "1.", nil, -1, invalid},
		{"x", "1", ours, node, 0},
		{"x", "1", ours, -1, invalid},
		{"x", "1", nil, node, invalid},
		{"x", "1", ours, node + 1, rebootstrap},
		{"x", "1", new("another"), node, rebootstrap},
	} {
		req := &kmsg.ApiVersionsRequest{
			Version: 5, ClientSoftwareName: tc.name, ClientSoftwareVersion: tc.version, ClusterID: tc.cluster, NodeID: tc.node,
		}
		if got := c.Do(req).(*kmsg.ApiVersionsResponse).ErrorCode; got != tc.want {
			t.Errorf("%+v: got code %d", tc, got)
		}
	}
}

func TestFindCoordinatorFindsNone(t *testing.T) {
	c := harness.Start(t).Dial()
	unavailable := kerr.CoordinatorNotAvailable.Code
	one := c.Do(&kmsg.FindCoordinatorRequest{Version: 0, CoordinatorKey: "g"}).(*kmsg.FindCoordinatorResponse)
	if one.ErrorCode != unavailable || one.NodeID != -1 {
		t.Errorf("version 0: %+v", one)
	}
	many := c.Do(&kmsg.FindCoordinatorRequest{Version: 6, CoordinatorKeys: []string{"g", "h"}}).(*kmsg.FindCoordinatorResponse)
	if got := many.Coordinators; len(got) != 2 || got[1].Key != "h" || got[1].ErrorCode != unavailable || got[1].NodeID != -1 {
		t.Errorf("version 6: %+v", many)
	}
}

func TestBadFrameLosesOnlyItsOwnConnection(t *testing.T) {
	b := harness.Start(t)
	topic, _ := b.CreateTopic(1)
	bystander := b.Dial()
	list := frameOf(listOffsetsOf(7, topic, -1))
	manyTopics := &kmsg.OffsetForLeaderEpochRequest{Version: 4, Topics: make([]kmsg.OffsetForLeaderEpochRequestTopic, 300_000)}

	for name, frame := range map[string][]byte{
		"negative size":         []byte("\xff\xff\xff\xff"),
		"size above 100 MiB":    []byte("\x06\x40\x00\x01"),
		"empty frame":           []byte("\x00\x00\x00\x00"),
		"header cut short":      []byte("\x00\x00\x00\x06\x00\x03\x00\x01\x00\x00"),
		"negative key":          resized([]byte("....\xff\xff\x00\x00\x00\x00\x00\x01\xff\xff")),
		"unknown key":           resized([]byte("....\x7f\xff\x00\x00\x00\x00\x00\x01\xff\xff")),
		"body cut short":        resized(list[:len(list)-3]),
		"forged count":          resized([]byte("....\x00\x03\x00\x01\x00\x00\x00\x01\xff\xff\x7f\xff\xff\xff")),
		"start of huge request": []byte("\x00\x50\x00\x00\x00\x03\x00\x01\x00\x00\x00\x01"),
		"overlong cold string":  frameOf(listOffsetsOf(7, strings.Repeat("x", 32768), -1)),
		"overlong hot string":   frameOf(produceOf(9, strings.Repeat("x", 32768), freshBatch(1))),
		"too many entries":      frameOf(manyTopics),
	} {
		t.Log(name)
		c := b.Dial()
		c.Send(produceOf(9, topic, freshBatch(1)))
		sendBytes(t, c, frame)
		if got := produceResults(c.Receive())[0]; got.ErrorCode != 0 {
			t.Errorf("the request before it got %+v", got)
		}
		c.ExpectClosed()
		bystander.Do(apiVersionsOf(3))
	}
}

func TestBytesAfterABodyAreIgnored(t *testing.T) {
	b := harness.Start(t)
	topic, _ := b.CreateTopic(1)
	c := b.Dial()
	for _, req := range []kmsg.Request{produceOf(9, topic, freshBatch(1)), &kmsg.MetadataRequest{Version: 12}} {
		sendBytes(t, c, resized(append(frameOf(req), 0, 0, 0)))
		if _, err := receiveFrame(c.Raw()); err != nil {
			t.Fatalf("%T: %v", req, err)
		}
	}
	wantOffsetRange(t, c, topic, 0, 1)
}

// Together these requests are several times what the broker decodes at once, so they have to take turns.
func TestLargeColdRequestsAreAllAnswered(t *testing.T) {
	b := harness.Start(t)
	req := listOffsetsOf(7, "", -1)
	req.Topics = slices.Repeat(req.Topics, 30_000)
	for i := range req.Topics {
		req.Topics[i].Topic = fmt.Sprintf("%060d", i)
	}
	frame := frameOf(req)

	quitter := b.Dial() // It must not take its share of the budget with it.
	sendBytes(t, quitter, frame)
	quitter.Close()

	var clients errgroup.Group
	for range 4 {
		conn := b.Dial().Raw()
		clients.Go(func() error {
			if _, err := conn.Write(frame); err != nil {
				return err
			}
			_, err := receiveFrame(conn)
			return err
		})
	}
	if err := clients.Wait(); err != nil {
		t.Fatal(err)
	}
}
