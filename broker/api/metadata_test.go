package api

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"penstock/broker/config"
	"penstock/replication/metadata"
)

func serverOfNode1() *Server {
	return &Server{config: func() *config.Config { return &config.Config{NodeID: 1} }}
}

func TestHostOfANodeThatAdvertisesNone(t *testing.T) {
	c := &call{listener: "A", local: netip.MustParseAddrPort("192.0.2.1:9092")}
	for _, test := range []struct {
		id                      int32
		advertised, peers, want string
	}{
		{1, "", "one:9093", "192.0.2.1"},
		{2, "", "two:9093", "two"},
		{2, "", "[2001:db8::2]:9093", "2001:db8::2"},
		{2, "", "127.0.0.1:9093", "192.0.2.1"},
		{2, "", ":9093", "192.0.2.1"},
		{2, "public", "two:9093", "public"},
	} {
		node := &metadata.Node{ID: test.id, PeerAddress: test.peers, Endpoints: []metadata.Endpoint{
			{Listener: "B", Host: "other", Port: 1}, {Listener: "A", Host: test.advertised, Port: 2},
		}}
		if got, _ := serverOfNode1().advertise(c, node); got.Host != test.want || got.Port != 2 {
			t.Errorf("%+v: got %+v", test, got)
		}
	}
}

func TestMetadataAsBrokersAreFenced(t *testing.T) {
	r, s := newRig(t, "", "", ""), serverOfNode1()
	r.create(nil, []int32{2, 3})
	want := func(listener string, version int16, want string) {
		t.Helper()
		v := &topicView{image: r.image, version: version, brokers: s.advertisedBrokers(&call{listener: listener}, r.image, false)}
		var ids []int32
		for _, b := range v.brokers {
			ids = append(ids, b.Node)
		}
		p, code := v.describe(r.image.Topic("t")).Partitions[0], "ok"
		if p.ErrorCode != 0 {
			code = kerr.TypedErrorForCode(p.ErrorCode).Message
		}
		got := fmt.Sprintf("brokers=%d admin=%d leader=%d replicas=%d isr=%d offline=%d %s",
			ids, s.adminBroker(r.image, v.brokers), p.Leader, p.Replicas, p.ISR, p.OfflineReplicas, code)
		if got != want {
			t.Errorf("v%d:\n got %s\nwant %s", version, got, want)
		}
	}
	want("A", 9, "brokers=[1 2 3] admin=1 leader=2 replicas=[2 3] isr=[2 3] offline=[] ok")
	want("B", 9, "brokers=[] admin=1 leader=-1 replicas=[2 3] isr=[2 3] offline=[2 3] LISTENER_NOT_FOUND")
	r.set(metadata.Fenced, 2)
	r.set(metadata.Stopping, 1)
	want("A", 9, "brokers=[1 3] admin=3 leader=3 replicas=[2 3] isr=[3] offline=[2] ok")
	want("A", 0, "brokers=[1 3] admin=3 leader=3 replicas=[3] isr=[3] offline=[2] REPLICA_NOT_AVAILABLE")
	r.set(metadata.Fenced, 1)
	r.set(metadata.Fenced, 3)
	want("A", 9, "brokers=[1] admin=1 leader=-1 replicas=[2 3] isr=[] offline=[2 3] LEADER_NOT_AVAILABLE")
}
