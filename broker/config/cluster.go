package config

import (
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
)

// nodeID reconciles node.id and broker.id: whichever is set gives the other its value.
func (l *loader) nodeID() int32 {
	_, chosen := l.settings["node.id"]
	hasOld := l.number("broker.id") >= 0 // -1 is Kafka's way to leave it unset.
	switch {
	case chosen && hasOld && l.number("node.id") != l.number("broker.id"):
		l.reject(l.at("broker.id"), "node.id is %d; remove one of the two", l.number("node.id"))
	case chosen:
		l.settings["broker.id"] = l.settings["node.id"]
	case hasOld:
		l.settings["node.id"] = l.settings["broker.id"]
	}
	return int32(l.number("node.id"))
}

// checkAlone refuses the file of a node that is one of several. Started, each of them would become a cluster of its own.
func (l *loader) checkAlone(id int32, controllers []Listener) {
	const alone = "Penstock runs as a single node for now; to run this one as a cluster of its own, "
	roles := l.list("process.roles")
	if !slices.Contains(roles, "broker") || !slices.Contains(roles, "controller") {
		l.reject(l.at("process.roles"), alone+"set process.roles=broker,controller")
	}
	voters, servers := l.list("controller.quorum.voters"), l.list("controller.quorum.bootstrap.servers")
	if len(voters) > 1 || len(voters) == 1 && toNumber(strings.Split(voters[0], "@")[0]) != int64(id) {
		l.reject(l.at("controller.quorum.voters"), alone+"list only node %d, or remove the line", id)
	}
	if len(voters) == 0 && (len(servers) > 1 || len(servers) == 1 && !isOwn(servers[0], controllers)) {
		l.reject(l.at("controller.quorum.bootstrap.servers"), alone+"list only its own controller listener, or remove the line")
	}
	if l.text("zookeeper.connect") != "" && len(voters) == 0 {
		l.reject(l.at("zookeeper.connect"), "there is no ZooKeeper here, and "+alone+"remove the line")
	}
	if l.number("default.replication.factor") > 1 {
		l.warn(l.at("default.replication.factor"), "is more than one node can hold, so topics that rely on it cannot be created; set it to 1")
	}
}

// isOwn reports whether an address is evidently that of one of this node's listeners. It asks no name server.
func isOwn(address string, listeners []Listener) bool {
	host, port, _ := net.SplitHostPort(address)
	hostname, _ := os.Hostname()
	return slices.ContainsFunc(listeners, func(l Listener) bool {
		names := func(own string) bool { return strings.EqualFold(own, host) }
		return port == strconv.Itoa(int(l.Port)) && (isLoopback(host) || names(l.Host) || names(l.AdvertisedHost) || names(hostname))
	})
}
