package quorum

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

// A cluster is founded by one write on one node: the listed controller with the lowest id stores the first entry, which
// names every voter and its directory. The rest learn it through Raft. So a crash leaves a cluster or none, and since a
// controller accepts only one founder, lists that differ cannot make two clusters that share it.

var errNotFounder = errors.New("another node founds the cluster")

// found founds the cluster if that falls to this node, once every listed controller has said that it is blank.
func (c *consensus) found() {
	patience := newPatience()
	for pause := 10 * time.Millisecond; c.blank(); pause = min(2*pause, 200*time.Millisecond) {
		voters, err := c.foundingVoters()
		if errors.Is(err, errNotFounder) {
			return
		}
		if err == nil && c.blank() {
			c.logger.Info("founding the cluster", "voters", len(voters))
			n := c.node.Load()
			// Raft's own bootstrap is two writes, and after a crash between them it refuses to try again.
			_, err = n.ask(n.ctx, &raft.AppendEntriesRequest{
				RPCHeader: nobody, Term: max(1, n.raft.CurrentTerm()), Entries: []*raft.Log{voters.firstEntry()},
			})
		}
		if err != nil && patience.spent() {
			c.logger.Warn("a new cluster is founded only when every listed controller is up and new", "cause", err)
		}
		if !sleep(c.running, pause) {
			return
		}
	}
}

// blank reports whether nothing says that this node has ever been in a cluster.
func (c *consensus) blank() bool {
	return c.store.last.Load() == 0 && c.group.get() == "" && c.options.Cluster == "" && !c.damaged
}

func (c *consensus) foundingVoters() (roster, error) {
	var voters roster
	var objection error
	var founders []int32
	for i, address := range c.options.Servers {
		s := &standing{Who: c.self, Blank: true, Founder: c.self.Node}
		if address != c.options.Address {
			var err error
			if s, err = c.probe(c.running, address); err != nil {
				return nil, err
			}
		}
		switch _, twice := voters.find(s.Who); {
		case twice:
			continue
		case len(c.options.Voters) > 0 && c.options.Voters[i].Node != s.Who.Node:
			return nil, fmt.Errorf("node %d answers at %s; check controller.quorum.voters", s.Who.Node, address)
		case slices.ContainsFunc(voters, func(v seat) bool { return v.Node == s.Who.Node }):
			return nil, fmt.Errorf("two controllers have node.id=%d", s.Who.Node)
		case !s.Blank:
			objection = fmt.Errorf("node %d has been in a cluster", s.Who.Node)
		}
		voters, founders = append(voters, seat{identity: s.Who, address: address}), append(founders, s.Founder)
	}
	if _, listed := voters.find(c.self); !listed {
		return nil, errNotFounder
	}
	founder := slices.MinFunc(voters, func(a, b seat) int { return cmp.Compare(a.Node, b.Node) }).Node
	if c.founder.Store(founder); founder != c.self.Node {
		return nil, errNotFounder
	}
	for i, v := range voters {
		if v.identity != c.self && founders[i] != founder && objection == nil {
			objection = fmt.Errorf("node %d has not reached the same controllers; give all the same list", v.Node)
		}
	}
	return voters, objection
}

// patience spaces out the complaints about one wait.
type patience struct{ next time.Time }

func newPatience() *patience { return &patience{next: time.Now().Add(5 * time.Second)} }

func (p *patience) spent() bool {
	if time.Now().Before(p.next) {
		return false
	}
	p.next = time.Now().Add(30 * time.Second)
	return true
}
