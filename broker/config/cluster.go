package config

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	votersKey  = "controller.quorum.voters"
	serversKey = "controller.quorum.bootstrap.servers"
	// rackAwareSelector is the one value of replica.selector.class that means something here.
	rackAwareSelector = "org.apache.kafka.common.replica.RackAwareReplicaSelector"
)

// Voter is a controller, and the host and port of its controller listener.
type Voter struct {
	Node    int32
	Address string
}

// Cluster is how nodes watch and copy each other.
type Cluster struct {
	Heartbeat, Lease  time.Duration // The first is the shorter.
	MaxLag            time.Duration
	RebalanceInterval time.Duration // 0: leadership is not given back.
	Streams           int
	// MinISR, which is 0 unless it is set, and Unclean are the file's. Those in effect are the metadata's.
	MinISR  int32
	Unclean bool
}

// Alone reports whether the node has both roles and its settings name no other node. Others may still join it.
func (c *Config) Alone() bool { return c.alone }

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

// membership works out the node's place in its cluster. Each stage would only restate the problems of the one before.
func (l *loader) membership(c *Config) {
	problems := len(l.problems)
	for _, stage := range []func(*Config){l.roles, l.quorum, l.listeners, l.peerListeners, l.checkNumbered} {
		if stage(c); len(l.problems) > problems {
			return
		}
	}
}

func (l *loader) roles(c *Config) {
	c.NodeID = l.nodeID()
	roles := l.list("process.roles")
	c.Broker, c.Controller = slices.Contains(roles, "broker"), slices.Contains(roles, "controller")
	if len(roles) == 0 {
		l.reject(l.at("process.roles"), "name broker, controller or both")
	}
}

func (l *loader) quorum(c *Config) {
	if c.Voters = l.voters(); len(c.Voters) == 0 {
		c.ControllerServers = l.servers()
	}
	named := len(l.list(votersKey))+len(l.list(serversKey)) > 0
	switch _, votes := c.ownVoter(); {
	case !named && l.text("zookeeper.connect") != "":
		l.reject(l.at("zookeeper.connect"), "%s", l.adviceForZooKeeper(c.NodeID))
	case !named && !c.Controller:
		l.reject(l.at("process.roles"), "a broker needs controllers; list them in %s as id@host:port, or add the role controller", votersKey)
	case c.Controller && len(c.Voters) > 0 && !votes:
		l.reject(l.at(votersKey), "node %d is a controller and is not listed; add it, correct node.id, or set process.roles=broker", c.NodeID)
	case !c.Controller && votes:
		l.reject(l.at(votersKey), "node %d is listed and is no controller; give it another node.id, or add controller to process.roles", c.NodeID)
	}
}

// checkNumbered keeps the default id for a single node. In a cluster, every node that lacked the line would share it.
func (l *loader) checkNumbered(c *Config) {
	if _, set := l.settings["node.id"]; !set && !c.alone {
		l.reject(l.at("node.id"), "each node of a cluster needs a number of its own; add a line for node.id")
	}
}

func (l *loader) voters() (voters []Voter) {
	for _, item := range l.list(votersKey) {
		number, address, _ := strings.Cut(item, "@")
		id, err := strconv.ParseInt(number, 10, 32)
		switch {
		case err != nil:
			l.reject(l.at(votersKey), "%s is too large for a node.id", number)
		case !l.checkDialable(votersKey, address):
		case slices.ContainsFunc(voters, func(v Voter) bool { return v.Node == int32(id) }):
			l.reject(l.at(votersKey), "node %d is listed twice; list each controller once", id)
		case slices.ContainsFunc(voters, func(v Voter) bool { return strings.EqualFold(v.Address, address) }):
			l.reject(l.at(votersKey), "two voters are at %s; give each the address of its own controller listener", address)
		default:
			voters = append(voters, Voter{Node: int32(id), Address: address})
		}
	}
	return voters
}

func (l *loader) servers() (servers []string) {
	for _, address := range l.list(serversKey) {
		if l.checkDialable(serversKey, address) && !slices.Contains(servers, address) {
			servers = append(servers, address)
		}
	}
	return servers
}

func (l *loader) checkDialable(key, address string) bool {
	_, _, err := SplitAddress(address)
	if err != nil {
		l.reject(l.at(key), "%v", err)
	}
	return err == nil
}

// SplitAddress accepts the host and port at which one node can dial another.
func SplitAddress(address string) (host string, port int32, err error) {
	host, digits, _ := net.SplitHostPort(address)
	number, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || number == 0 || host == "" || !listenerForm.MatchString("A://"+address) {
		return "", 0, fmt.Errorf("%s cannot be dialled; write host:port or [IPv6 address]:port, with a port from 1 to 65535", address)
	}
	return host, int32(number), nil
}

// adviceForZooKeeper gives the lines that a file from before Raft lacks. Started without them, each of a cluster's
// nodes would become a cluster of its own.
func (l *loader) adviceForZooKeeper(id int32) string {
	port := 9093
	for strings.Contains(l.text("listeners")+",", fmt.Sprintf(":%d,", port)) {
		port++
	}
	return fmt.Sprintf(`there is no ZooKeeper here: the nodes elect a controller among themselves. Choose three, and add to their files
    process.roles=broker,controller
    controller.listener.names=CONTROLLER
    listeners=%[1]s,CONTROLLER://:%[2]d
    controller.quorum.voters=%[3]d@first-host:%[2]d,%[4]d@second-host:%[2]d,%[5]d@third-host:%[2]d
  with the ids and hosts of those three. Any other node needs the last line and process.roles=broker. For a single node, remove zookeeper.connect`,
		l.text("listeners"), port, id, int64(id)+1, int64(id)+2)
}

func (c *Config) ownVoter() (Voter, bool) {
	if i := slices.IndexFunc(c.Voters, func(v Voter) bool { return v.Node == c.NodeID }); i >= 0 {
		return c.Voters[i], true
	}
	return Voter{}, false
}

// namesOthers reports whether the settings mention a controller besides this node.
func (c *Config) namesOthers() bool {
	return !c.Controller || len(c.Voters) > 1 ||
		slices.ContainsFunc(c.ControllerServers, func(address string) bool { return !isOwn(address, c.ControllerListeners) })
}

// isOwn reports whether an address is evidently that of one of this node's listeners. It asks no name server.
func isOwn(address string, listeners []Listener) bool {
	host, port, _ := SplitAddress(address)
	hostname, _ := os.Hostname()
	return slices.ContainsFunc(listeners, func(l Listener) bool {
		names := func(own string) bool { return strings.EqualFold(own, host) }
		local := names(hostname) || isLoopback(host) && (isWildcard(l.Host) || strings.EqualFold(host, "localhost") || l.Host == "localhost")
		return port == l.Port && (local || names(l.Host)) || port == cmp.Or(l.AdvertisedPort, l.Port) && names(l.AdvertisedHost)
	})
}

// safeReplicationFactor follows the controllers that are configured and not those that are up, so that a topic made
// while a cluster is still starting is no weaker than the rest.
func (c *Config) safeReplicationFactor() int16 {
	if c.alone {
		return 1
	}
	return int16(min(max(len(c.Voters), len(c.ControllerServers), 1), 3))
}

func (l *loader) cluster(c *Config) {
	const heartbeatKey, leaseKey = "broker.heartbeat.interval.ms", "broker.session.timeout.ms"
	c.Cluster = Cluster{
		Heartbeat: l.duration(heartbeatKey),
		Lease:     l.duration(leaseKey),
		MaxLag:    l.duration("replica.lag.time.max.ms"),
		Streams:   int(l.number("num.replica.fetchers")),
		Unclean:   l.flag(uncleanKey),
	}
	if _, set := l.settings[minISRKey]; set {
		c.Cluster.MinISR = int32(l.number(minISRKey))
	}
	if l.flag("auto.leader.rebalance.enable") {
		c.Cluster.RebalanceInterval = time.Duration(min(l.number("leader.imbalance.check.interval.seconds"), int64(never/time.Second))) * time.Second
	}
	if c.Cluster.Heartbeat >= c.Cluster.Lease {
		s, _ := l.first(heartbeatKey, leaseKey)
		l.reject(s, "with a heartbeat every %v and a lease of %v, healthy nodes would be fenced; make %s several times %s",
			c.Cluster.Heartbeat, c.Cluster.Lease, leaseKey, heartbeatKey)
	}
	if c.alone && l.number("default.replication.factor") > 1 {
		l.warn(l.at("default.replication.factor"), "is more than one node can hold, so topics that rely on it cannot be created until others join")
	}
	if selector := l.text(selectorKey); selector != "" && selector != rackAwareSelector {
		l.warn(l.at(selectorKey), "has no effect: Penstock runs no Java classes, and knows only %s", rackAwareSelector)
	}
}
