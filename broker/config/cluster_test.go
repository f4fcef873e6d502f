package config

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

// Parts of the files of a cluster. A later line replaces an earlier one.
const (
	threeVoters  = "controller.listener.names=CONTROLLER\ncontroller.quorum.voters=1@a:9093,2@b:9093,3@[::1]:9093\n"
	combinedNode = threeVoters + "node.id=1\nlisteners=PLAINTEXT://:9092,CONTROLLER://:9093\n"
	brokerNode   = threeVoters + "node.id=4\nprocess.roles=broker\nlisteners=PLAINTEXT://10.0.0.4:9092\n"
	soleServer   = "node.id=1\ncontroller.listener.names=CONTROLLER\nlisteners=PLAINTEXT://:9092,CONTROLLER://127.0.0.2:9093\ncontroller.quorum.bootstrap.servers="
)

func TestTheFilesOfACluster(t *testing.T) {
	machine, _ := os.Hostname()
	c, warnings := load(t, combinedNode)
	wantEqual(t, "warnings", warnings, "")
	wantEqual(t, "voters", c.Voters, []Voter{{1, "a:9093"}, {2, "b:9093"}, {3, "[::1]:9093"}})
	wantEqual(t, "for clients", c.Listeners, []Listener{{Name: "PLAINTEXT", Port: 9092, AdvertisedHost: machine}})
	wantEqual(t, "for controllers", c.ControllerListeners, []Listener{{Name: "CONTROLLER", Port: 9093, AdvertisedHost: "a", AdvertisedPort: 9093}})
	wantEqual(t, "timing", c.Cluster, Cluster{
		Heartbeat: 200 * time.Millisecond, Lease: 1500 * time.Millisecond, MaxLag: 30 * time.Second, RebalanceInterval: 5 * time.Minute, Streams: 1,
	})

	c, _ = load(t, brokerNode+"broker.heartbeat.interval.ms=2000\nbroker.session.timeout.ms=9000\nauto.leader.rebalance.enable=false\nmin.insync.replicas=1")
	wantEqual(t, "for clients", c.Listeners, []Listener{{Name: "PLAINTEXT", Host: "10.0.0.4", Port: 9092, AdvertisedHost: "10.0.0.4"}})
	wantEqual(t, "timing", c.Cluster, Cluster{Heartbeat: 2 * time.Second, Lease: 9 * time.Second, MaxLag: 30 * time.Second, Streams: 1, MinISR: 1})

	c, _ = load(t, combinedNode+"process.roles=controller\ncontroller.listener.names=B,A\nlisteners=A://:1,B://:9093")
	wantEqual(t, "the first controller listener", c.ControllerListeners[0].Name+c.ControllerListenerName(), "BB")
}

func TestRolesAndTheDefaultReplicationFactor(t *testing.T) {
	for text, want := range map[string]string{ // Broker, controller, alone, replicas, and the listener for brokers.
		"":           "true true true 1 PLAINTEXT",
		fixture(t):   "true true true 1 INSIDE",
		combinedNode: "true true false 3 PLAINTEXT",
		brokerNode:   "true false false 3 PLAINTEXT",

		combinedNode + "process.roles=controller\nlisteners=CONTROLLER://:9093":               "false true false 3 ",
		combinedNode + "default.replication.factor=1":                                         "true true false 1 PLAINTEXT",
		combinedNode + "controller.quorum.voters=1@a:1,2@b:1":                                 "true true false 2 PLAINTEXT",
		combinedNode + "controller.quorum.voters=1@a:1,2@b:1,3@c:1,4@d:1,5@e:1":               "true true false 3 PLAINTEXT",
		brokerNode + "controller.quorum.voters=1@a:1":                                         "true false false 1 PLAINTEXT",
		brokerNode + "listeners=ONLY://:1\nlistener.security.protocol.map=ONLY:PLAINTEXT":     "true false false 3 ONLY",
		brokerNode + "controller.quorum.voters=\ncontroller.quorum.bootstrap.servers=a:1,b:1": "true false false 2 PLAINTEXT",

		soleServer + "127.0.0.2:9093":         "true true true 1 PLAINTEXT",
		soleServer + "127.0.0.1:9093":         "true true false 1 PLAINTEXT",
		soleServer + "127.0.0.2:9193":         "true true false 1 PLAINTEXT",
		soleServer + "127.0.0.2:9093,b:1,c:1": "true true false 3 PLAINTEXT",
	} {
		c, _ := load(t, text)
		wantEqual(t, text, fmt.Sprintf("%v %v %v %d %s", c.Broker, c.Controller, c.Alone(), c.DefaultReplicationFactor, c.InterBrokerListener), want)
	}
}

func TestInconsistentFilesNameTheLineAndTheFix(t *testing.T) {
	const two = "listener.security.protocol.map=A:PLAINTEXT,B:PLAINTEXT\nlisteners=A://:1,B://:2"
	for text, want := range map[string]string{
		"process.roles=":       ":1: process.roles=: name broker, controller or both",
		"process.roles=broker": ":1: process.roles=broker: a broker needs controllers",

		threeVoters + "listeners=PLAINTEXT://:9092,CONTROLLER://:9093": "needs a number of its own",
		threeVoters + "listeners=PLAINTEXT://:9092,C://:9093":          "add it to controller.listener.names",

		combinedNode + "node.id=4":                                     ":2: controller.quorum.voters=1@a:9093,2@b:9093,3@[::1]:9093: node 4 is a controller and is not listed",
		combinedNode + "listeners=PLAINTEXT://:9092":                   ":5: listeners=PLAINTEXT://:9092: other nodes need a port",
		combinedNode + "process.roles=controller":                      "PLAINTEXT would serve clients, and this node is no broker",
		combinedNode + "inter.broker.listener.name=controller":         ":5: inter.broker.listener.name=controller: that is the controller's listener",
		combinedNode + "inter.broker.listener.name=INSIDE":             "INSIDE is not in listeners",
		combinedNode + "controller.quorum.voters=1@a:1,1@b:1":          "node 1 is listed twice",
		combinedNode + "controller.quorum.voters=1@a:1,2@A:1":          "two voters are at A:1",
		combinedNode + "controller.quorum.voters=1@a:9092,2@b:9092":    "that port would serve clients",
		combinedNode + "controller.quorum.voters=1@a:1,2@b:0":          "b:0 cannot be dialled",
		combinedNode + "controller.quorum.voters=1@a:1,2@::1:5":        "cannot be dialled",
		combinedNode + "controller.quorum.voters=1@a:1,4294967297@b:1": "too large for a node.id",
		combinedNode + "controller.quorum.voters=a:1":                  "id@host:port",
		soleServer + "CONTROLLER://a:1":                                "cannot be dialled",
		soleServer + "1@a:1":                                           "cannot be dialled",

		brokerNode + "node.id=2": "node 2 is listed and is no controller",
		brokerNode + "listeners=PLAINTEXT://:9092,CONTROLLER://:9093": "this node is no controller",
		brokerNode + two: "inter.broker.listener.name=A",

		"broker.heartbeat.interval.ms=2000": ":1: broker.heartbeat.interval.ms=2000: with a heartbeat every 2s and a lease of 1.5s",
		"broker.session.timeout.ms=200":     ":1: broker.session.timeout.ms=200: with a heartbeat every 200ms",
	} {
		if c, _, problems := loadText(t, text); c != nil || !strings.Contains(problems, want) || strings.Contains(problems, "\n") {
			t.Errorf("%q: got %q; want one problem, with %q in it", text, problems, want)
		}
	}
}

func TestAZooKeeperFileLoadsWithTheLinesThatItIsToldToAdd(t *testing.T) {
	text := "broker.id=0\nlisteners=PLAINTEXT://:9092,OUT://:9093\nlistener.security.protocol.map=OUT:PLAINTEXT\nzookeeper.connect=zk:2181\n"
	c, _, problems := loadText(t, text)
	if c != nil || !strings.HasPrefix(problems, "server.properties:4: zookeeper.connect=zk:2181: there is no ZooKeeper here") {
		t.Fatalf("got %q", problems)
	}
	for line := range strings.Lines(problems) {
		if strings.HasPrefix(line, "    ") {
			text += line
		}
	}
	if c, _ = load(t, text); c.Alone() || len(c.Voters) != 3 || len(c.Listeners) != 2 {
		t.Errorf("%s\nloads as %+v", text, c)
	}
}
