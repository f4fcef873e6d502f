package broker

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"penstock/broker/api"
	"penstock/net/loop"
	"penstock/net/peer"
)

func (n *Node) listenForClients() error {
	server := api.New(api.Options{
		Config: n.feed.config, Controller: n.controller, Quorum: n.quorum, Replicas: n.replicas, Engine: n.engine,
		Peers: n.followersOn, Logger: n.logger,
	})
	n.warnIfUnreachable(n.ports.interBroker(n.config).remote())
	return n.listen(server, n.loopOptions(), n.ports.clients)
}

// listenAsController uses a loop of its own: it opens before the clients' and closes after them, and no flood of
// clients takes its turns or its connections.
func (n *Node) listenAsController() error {
	if len(n.ports.controllers) == 0 {
		return nil
	}
	server := api.NewController(api.Options{
		Config: n.feed.config, Controller: n.controller, Quorum: n.quorum,
		Peers: func(string) peer.Acceptor { return n.quorum.Accept }, Logger: n.logger,
	})
	return n.listen(server, n.controllerLoopOptions(), n.ports.controllers)
}

func (n *Node) listen(server *api.Server, options loop.Options, ports []*port) error {
	loops, err := loop.Start(options)
	if err != nil {
		server.Close()
		return fmt.Errorf("cannot start the event loops: %w", err)
	}
	n.onClose(func() error {
		server.Close()
		return loops.Close()
	})
	for _, p := range ports {
		if err := p.release(); err != nil {
			return err
		}
		if _, err := loops.Listen(p.Address(), server.Accept(p.Name)); err != nil {
			return cannotListen(p.Listener, err)
		}
		n.warnIfOpen(p.Name, p.bound)
	}
	return nil
}

func (n *Node) warnIfOpen(listener string, bound netip.AddrPort) {
	if !bound.Addr().IsLoopback() {
		n.logger.Warn("this port is open beyond this machine with no authentication: whoever reaches it may read, write and delete",
			"listener", listener, "address", bound)
	}
}

// warnIfUnreachable catches a node of a cluster that was left with the default of listening on loopback.
func (n *Node) warnIfUnreachable(peerAddress string) {
	elsewhere := func(address string) bool { return !isLoopback(address) }
	if isLoopback(peerAddress) && !n.config.Alone() && slices.ContainsFunc(controllersOf(n.config), elsewhere) {
		n.logger.Warn("nodes on other machines cannot copy from this one, whose address is on loopback; set listeners or advertised.listeners",
			"address", peerAddress)
	}
}

func isLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}
