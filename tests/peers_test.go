package tests

import (
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/net/peer"
	"penstock/tests/harness"
)

func TestEachListenerTakesOnlyItsOwnKindOfPeer(t *testing.T) {
	cluster := harness.NewCluster(t, 1)
	b := cluster.Brokers[0]
	listeners := b.Settings()[slices.IndexFunc(b.Settings(), func(s string) bool { return strings.HasPrefix(s, "listeners=") })]
	b.Set(listeners+",INTERNAL://127.0.0.1:0", "inter.broker.listener.name=INTERNAL",
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT")
	cluster.Start()
	id := *b.Dial().Do(&kmsg.MetadataRequest{Version: 12}).(*kmsg.MetadataResponse).ClusterID

	wantRefusal := func(address string, h peer.Hello, reason string) {
		t.Helper()
		conn, err := peer.Dial(t.Context(), address, h)
		if err == nil {
			_ = conn.Close()
		}
		if !errors.Is(err, peer.ErrRefused) || !strings.Contains(err.Error(), reason) {
			t.Errorf("%+v: got %v; want a refusal with %q", h, err, reason)
		}
	}
	for _, purpose := range []peer.Purpose{peer.Raft, peer.Control, peer.Replication} {
		wantRefusal(b.Addr, peer.Hello{Purpose: purpose, Cluster: id, Node: 2}, "clients only")
		wantRefusal(cluster.ControllerAddr(1), peer.Hello{Purpose: purpose, Cluster: "foreign", Node: 2}, "")
	}
	wantRefusal(cluster.ControllerAddr(1), peer.Hello{Purpose: peer.Replication, Cluster: id, Node: 2}, "")
}

func TestControllersPortServesOnlyTheTools(t *testing.T) {
	served := []kmsg.Key{
		kmsg.ApiVersions, kmsg.DescribeConfigs, kmsg.AlterConfigs, kmsg.ElectLeaders, kmsg.IncrementalAlterConfigs,
		kmsg.AlterPartitionAssignments, kmsg.ListPartitionReassignments, kmsg.DescribeQuorum, kmsg.DescribeCluster,
		kmsg.UnregisterBroker, kmsg.AddRaftVoter, kmsg.RemoveRaftVoter,
	}
	cluster := harness.StartCluster(t, 1)
	c := dialController(cluster, 1)
	var listed []kmsg.Key
	for _, api := range c.Do(apiVersionsOf(3)).(*kmsg.ApiVersionsResponse).ApiKeys {
		listed = append(listed, kmsg.Key(api.ApiKey))
	}
	if !slices.Equal(listed, served) {
		t.Errorf("it lists %d", listed)
	}
	for key := range kmsg.Key(kmsg.MaxKey + 1) {
		req := key.Request()
		for version := int16(0); req != nil && version <= req.MaxVersion(); version++ {
			req.SetVersion(version)
			if slices.Contains(served, key) && version <= advertisedVersions[key][1] {
				c.Do(req)
			} else if key != kmsg.ApiVersions {
				refused := dialController(cluster, 1)
				sendBytes(t, refused, frameOf(req))
				refused.ExpectClosed()
				refused.Close()
			}
		}
	}
}

func dialController(cluster *harness.Cluster, node int) *harness.Conn {
	b := cluster.Brokers[node-1]
	defer func(clients string) { b.Addr = clients }(b.Addr)
	b.Addr = cluster.ControllerAddr(node)
	return b.Dial()
}

func TestDescribeClusterListsTheControllersOnTheirOwnPort(t *testing.T) {
	cluster := harness.StartCluster(t, 3)
	c := dialController(cluster, 2)
	describe := func(endpointType int8) *kmsg.DescribeClusterResponse {
		return c.Do(&kmsg.DescribeClusterRequest{Version: 2, EndpointType: endpointType}).(*kmsg.DescribeClusterResponse)
	}
	if code := describe(1).ErrorCode; code != kerr.MismatchedEndpointType.Code {
		t.Errorf("asked for brokers, it gave %v", kerr.ErrorForCode(code))
	}
	var resp *kmsg.DescribeClusterResponse
	harness.Eventually(t, "a controller leads", func() bool { resp = describe(2); return resp.ControllerID > 0 })
	if resp.EndpointType != 2 || resp.ClusterID == "" || len(resp.Brokers) != 3 {
		t.Fatalf("got %+v", resp)
	}
	for _, voter := range resp.Brokers {
		if got := net.JoinHostPort(voter.Host, strconv.Itoa(int(voter.Port))); got != cluster.ControllerAddr(int(voter.NodeID)) {
			t.Errorf("node %d is at %s", voter.NodeID, got)
		}
	}
}
