package config

import (
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Listener is a named port.
type Listener struct {
	Name string // In upper case.
	Host string // Empty for every interface.
	Port int32  // 0 for any that is free.
	// AdvertisedHost and AdvertisedPort are where clients are sent. Empty and 0 stand for those that the client reached.
	// Only a node that is alone leaves the host empty.
	AdvertisedHost string
	AdvertisedPort int32
}

// Address is the host and port to bind.
func (l Listener) Address() string { return net.JoinHostPort(l.Host, strconv.Itoa(int(l.Port))) }

const plaintext = "PLAINTEXT"

var (
	protocols    = []string{plaintext, "SSL", "SASL_PLAINTEXT", "SASL_SSL"}
	listenerForm = regexp.MustCompile(`^([\w-]+)://([\w.-]*|\[[\w:.%]+\]):(\d+)$`)
)

// listeners sorts those for clients from those for the controller, which go in the order of controller.listener.names.
func (l *loader) listeners(c *Config) {
	problems := len(l.problems)
	all := l.parseListeners("listeners")
	controllerNames := splitList(strings.ToUpper(l.text("controller.listener.names")))
	advertised := l.parseListeners("advertised.listeners")
	l.checkPlaintext(all, advertised, controllerNames)
	if len(l.problems) > problems {
		return // The checks below would only restate that.
	}
	l.checkPorts(all)
	l.advertise(all, advertised, controllerNames)
	for _, listener := range all {
		if slices.Contains(controllerNames, listener.Name) {
			c.ControllerListeners = append(c.ControllerListeners, listener)
		} else {
			c.Listeners = append(c.Listeners, listener)
		}
	}
	slices.SortFunc(c.ControllerListeners, func(a, b Listener) int {
		return slices.Index(controllerNames, a.Name) - slices.Index(controllerNames, b.Name)
	})
}

func (l *loader) parseListeners(key string) []Listener {
	var listeners []Listener
	for _, item := range l.list(key) {
		match := listenerForm.FindStringSubmatch(item)
		if match == nil {
			l.reject(l.at(key), "write each listener as NAME://host:port, such as PLAINTEXT://127.0.0.1:9092 or PLAINTEXT://[::1]:9092")
			return nil
		}
		name := strings.ToUpper(match[1])
		port, err := strconv.ParseUint(match[3], 10, 16)
		switch {
		case err != nil:
			l.reject(l.at(key), "%s has no such port; use 0 to 65535", name)
		case find(listeners, name) != nil:
			l.reject(l.at(key), "%s is named twice; give each listener a name of its own", name)
		default:
			listeners = append(listeners, Listener{Name: name, Host: strings.Trim(match[2], "[]"), Port: int32(port)})
		}
	}
	return listeners
}

func find(listeners []Listener, name string) *Listener {
	if i := slices.IndexFunc(listeners, func(l Listener) bool { return l.Name == name }); i >= 0 {
		return &listeners[i]
	}
	return nil
}

// checkPlaintext refuses a listener that would promise encryption or authentication and give neither.
func (l *loader) checkPlaintext(bound, advertised []Listener, controllerNames []string) {
	protocolOf := l.protocolMap(controllerNames)
	check := func(key string, listener Listener) {
		switch protocol := protocolOf[listener.Name]; protocol {
		case plaintext:
		case "":
			l.reject(l.at(key), "%s has no protocol; add %[1]s:PLAINTEXT to listener.security.protocol.map or, if it is the controller's, add it to controller.listener.names", listener.Name)
		default:
			l.reject(l.at(key), "listener %s uses %s, and Penstock has no TLS or SASL yet; remove it, or make it PLAINTEXT on a network that you trust",
				listener.Name, protocol)
		}
	}
	for _, listener := range bound {
		check("listeners", listener)
	}
	for _, listener := range advertised {
		if find(bound, listener.Name) == nil {
			check("advertised.listeners", listener)
		}
	}
}

// protocolMap gives the protocol of each listener name. A protocol's own name needs no entry, nor does a controller's.
func (l *loader) protocolMap(controllerNames []string) map[string]string {
	protocolOf := map[string]string{}
	for _, name := range controllerNames {
		protocolOf[name] = plaintext
	}
	for _, protocol := range protocols {
		protocolOf[protocol] = protocol
	}
	const key = "listener.security.protocol.map"
	mapped := map[string]bool{}
	for _, item := range splitList(strings.ToUpper(l.text(key))) {
		name, protocol, _ := strings.Cut(item, ":")
		name, protocol = strings.TrimSpace(name), strings.TrimSpace(protocol)
		if !slices.Contains(protocols, protocol) || mapped[name] {
			l.reject(l.at(key), "write NAME:PROTOCOL once for each name, with one of %s", strings.Join(protocols, ", "))
			break
		}
		protocolOf[name], mapped[name] = protocol, true
	}
	return protocolOf
}

func (l *loader) checkPorts(listeners []Listener) {
	for i, a := range listeners {
		for _, b := range listeners[:i] {
			if a.Port == b.Port && a.Port != 0 && (a.Host == b.Host || isWildcard(a.Host) || isWildcard(b.Host)) {
				l.reject(l.at("listeners"), "%s and %s share port %d; give each its own", b.Name, a.Name, a.Port)
			}
		}
	}
}

func (l *loader) advertise(bound, advertised []Listener, controllerNames []string) {
	at := l.at("advertised.listeners")
	_, chosen := l.settings["listeners"]
	for _, a := range advertised {
		listener := find(bound, a.Name)
		switch {
		case listener == nil && slices.Contains(controllerNames, a.Name): // Not this node's own.
		case listener == nil:
			l.reject(at, "%s is not in listeners; add it there, or remove it here", a.Name)
		case a.Host != "" && isWildcard(a.Host):
			l.reject(at, "clients cannot connect to %s; give a name or an address that they can reach", a.Host)
		default:
			listener.AdvertisedHost, listener.AdvertisedPort = a.Host, a.Port
			if !chosen && !isLoopback(a.Host) {
				l.warn(at, "sends clients to another address, but only loopback is bound; set listeners as well")
			}
		}
	}
}

func isWildcard(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "" || err == nil && address.IsUnspecified()
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}
