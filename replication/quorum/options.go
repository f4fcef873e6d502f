package quorum

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"slices"
	"time"

	"penstock/net/peer"
)

// Options say where and as whom to run.
type Options struct {
	Dir    string // Made if it is missing. An observer needs none.
	NodeID int32
	Logger *slog.Logger

	// Controller makes the node a member of Raft's group. Any other is an observer, and stores nothing.
	// A node that lists nobody else is a controller in any case.
	Controller bool
	// Voters, or else Servers, list the controllers that found the cluster and through which it is found later.
	Voters  []Voter
	Servers []string
	Address string // This node's controller listener, as others reach it.
	// Cluster is the id in the log directories, or empty if they are new. A node that has one founds nothing with others.
	Cluster string

	Heartbeat, Lease time.Duration
	Dial             func(ctx context.Context, address string, h peer.Hello) (net.Conn, error) // Nil means peer.Dial.
}

// Voter is an entry of controller.quorum.voters.
type Voter struct {
	Node    int32
	Address string
}

func (o Options) withDefaults() Options {
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	o.Heartbeat, o.Lease = cmp.Or(o.Heartbeat, 200*time.Millisecond), cmp.Or(o.Lease, 1500*time.Millisecond)
	o.Controller = o.Controller || len(o.Voters)+len(o.Servers) == 0
	if o.Dial == nil {
		o.Dial = peer.Dial
	}
	if len(o.Voters) > 0 {
		o.Servers = nil
		for _, v := range o.Voters {
			o.Servers = append(o.Servers, v.Address)
		}
	}
	o.Address = cmp.Or(o.addressOf(o.NodeID), o.Address)
	return o
}

// addressOf is empty unless the node is among Voters.
func (o Options) addressOf(node int32) string {
	if i := slices.IndexFunc(o.Voters, func(v Voter) bool { return v.Node == node }); i >= 0 {
		return o.Voters[i].Address
	}
	return ""
}

// others returns the listed addresses that are not known to be this node's.
func (o Options) others() []string {
	return slices.DeleteFunc(slices.Clone(o.Servers), func(address string) bool { return o.Controller && address == o.Address })
}
