package quorum

import (
	"time"

	"penstock/replication/metadata"
)

// A control connection begins with a greeting, which a controller answers with its standing. If it does not lead, it
// keeps the connection for a while and answers again should it come to. From a standing that leads on, the node sends
// beats and requests. The controller sends echoes, replies, and what is committed: a checkpoint if need be, and commands.

type greeting struct {
	Who        identity // An observer has no directory.
	Controller bool
	Address    string
	Group      string // Empty if the node knows none yet.
	Applied    uint64
}

func (m *greeting) code(c *coder) {
	m.Who.code(c)
	c.flag(&m.Controller)
	text(c, &m.Address, &m.Group)
	number(c, &m.Applied)
	c.require(!m.Controller || m.Who.valid())
}

type standing struct {
	Who         identity
	Group       string
	Leads       bool
	Blank       bool     // Nothing says that it has ever been in a cluster.
	Founder     int32    // The only node that may found a cluster with it, or -1 while it does not know.
	Controllers []string // The voters' addresses.
}

func (m *standing) code(c *coder) {
	m.Who.code(c)
	text(c, &m.Group)
	c.flag(&m.Leads, &m.Blank)
	number(c, &m.Founder)
	list(c, &m.Controllers, func(address *string) { text(c, address) })
	c.require(m.Who.valid())
}

type beat struct {
	Who     metadata.Member // Its epoch is 0 until the node has announced itself.
	Applied uint64
	Sent    time.Duration // By the sender's clock.
}

func (m *beat) code(c *coder) {
	number(c, &m.Who.Node)
	number(c, &m.Who.Epoch)
	number(c, &m.Applied)
	number(c, &m.Sent)
}

type echo struct{ Sent time.Duration }

func (m *echo) code(c *coder) { number(c, &m.Sent) }

type operation uint8

const (
	opPropose operation = iota
	opCatchUp
	opDescribe
	opAddVoter
	opRemoveVoter
	operations
)

type request struct {
	ID        uint64
	Operation operation
	Command   []byte
	Voter     identity
	Address   string
}

func (m *request) code(c *coder) {
	number(c, &m.ID)
	number(c, &m.Operation)
	text(c, &m.Command)
	m.Voter.code(c)
	text(c, &m.Address)
	c.require(m.Operation < operations)
}

type reply struct {
	ID     uint64
	Index  uint64 // What the node must have applied before it goes on.
	Status Status
	Fault  uint8 // A position in faults.
	Reason string
}

func (m *reply) code(c *coder) {
	number(c, &m.ID, &m.Index)
	number(c, &m.Status.Leader)
	number(c, &m.Status.Term, &m.Status.HighWatermark)
	for _, peers := range []*[]Peer{&m.Status.Voters, &m.Status.Observers} {
		list(c, peers, func(p *Peer) {
			number(c, &p.Node)
			c.id(&p.Directory)
			text(c, &p.Address)
			number(c, &p.End)
			c.time(&p.LastHeard, &p.LastCaughtUp)
		})
	}
	number(c, &m.Fault)
	text(c, &m.Reason)
	c.require(int(m.Fault) < len(faults))
}

// checkpoint is an image and the index of the last command in it. It is also what a snapshot holds.
type checkpoint struct {
	Index uint64
	Image []byte
}

func (m *checkpoint) code(c *coder) {
	number(c, &m.Index)
	text(c, &m.Image)
}

type commands struct{ Entries []entry }

func (m *commands) code(c *coder) {
	list(c, &m.Entries, func(e *entry) {
		number(c, &e.index)
		text(c, &e.command)
	})
}
