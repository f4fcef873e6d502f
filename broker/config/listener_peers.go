package config

import (
	"cmp"
	"os"
	"strings"
)

// peerListeners checks that the listeners suit the roles, and settles where other nodes reach this one.
func (l *loader) peerListeners(c *Config) {
	c.alone = c.Broker && !c.namesOthers()
	at := l.at("listeners")
	switch {
	case c.Broker && len(c.Listeners) == 0:
		l.reject(at, "none is for clients; add one such as PLAINTEXT://127.0.0.1:9092")
	case !c.Controller && len(c.ControllerListeners) > 0:
		l.reject(at, "%s is in controller.listener.names, and this node is no controller; remove it here, or add controller to process.roles",
			c.ControllerListeners[0].Name)
	case c.Controller && !c.alone && len(c.ControllerListeners) == 0:
		l.reject(at, "other nodes need a port to reach this controller; add one such as CONTROLLER://:9093, and set controller.listener.names=CONTROLLER")
	case !c.Broker && len(c.Listeners) > 0:
		l.reject(at, "%s would serve clients, and this node is no broker; remove it here, or add broker to process.roles", c.Listeners[0].Name)
	case c.Broker:
		c.InterBrokerListener = l.interBrokerListener(c)
	}
	if own, votes := c.ownVoter(); votes {
		l.adoptVoterAddress(c, own.Address)
	}
	if !c.alone {
		l.advertiseToPeers(c.Listeners)
		l.advertiseToPeers(c.ControllerListeners)
	}
}

func (l *loader) interBrokerListener(c *Config) string {
	const key = "inter.broker.listener.name"
	name := strings.ToUpper(l.text(key))
	switch {
	case find(c.Listeners, cmp.Or(name, plaintext)) != nil:
		return cmp.Or(name, plaintext)
	case find(c.ControllerListeners, name) != nil:
		l.reject(l.at(key), "that is the controller's listener; name one for clients, such as %s", c.Listeners[0].Name)
	case name != "":
		l.reject(l.at(key), "%s is not in listeners; name one that is, such as %s", name, c.Listeners[0].Name)
	case len(c.Listeners) > 1 && !c.alone:
		l.reject(l.at("listeners"), "it is not clear which of them other brokers should use; add a line such as %s=%s", key, c.Listeners[0].Name)
	}
	return c.Listeners[0].Name
}

// adoptVoterAddress takes the node's own entry among the voters for the advertised address of its controller listener.
// It also catches a controller's listener that is not named as one, and would be opened to clients.
func (l *loader) adoptVoterAddress(c *Config, address string) {
	host, port, _ := SplitAddress(address)
	if len(c.ControllerListeners) > 0 {
		first := &c.ControllerListeners[0]
		if first.AdvertisedHost == "" {
			first.AdvertisedHost, first.AdvertisedPort = host, port
		}
		if first.Port == port {
			return
		}
	}
	for _, client := range c.Listeners {
		if client.Port == port {
			l.reject(l.at(votersKey), "that port would serve clients; add %s to controller.listener.names, or give the voter another", client.Name)
		}
	}
}

// advertiseToPeers gives every listener a host. "The address that the client reached" is of no use when another node
// answers for this one.
func (l *loader) advertiseToPeers(listeners []Listener) {
	for i := range listeners {
		listener := &listeners[i]
		if listener.AdvertisedHost != "" {
			continue
		}
		if !isWildcard(listener.Host) {
			listener.AdvertisedHost = listener.Host
		} else if listener.AdvertisedHost, _ = os.Hostname(); listener.AdvertisedHost == "" {
			l.reject(l.at("listeners"), "this machine has no name by which others could reach %s; add it to advertised.listeners", listener.Name)
		}
	}
}

// ControllerListenerName is the name of the listener at which controllers are reached, whether or not this node is one.
func (c *Config) ControllerListenerName() string {
	if names := c.settings.list("controller.listener.names"); len(names) > 0 {
		return strings.ToUpper(names[0])
	}
	return "CONTROLLER"
}
