package quorum

import (
	"fmt"

	"github.com/hashicorp/raft"
)

// installation is Raft's request to install a snapshot, together with the snapshot.
type installation struct {
	Term, Index, IndexTerm uint64
	Configuration          []byte
	ConfigurationIndex     uint64
	Snapshot               []byte
}

func (m *installation) code(c *coder) {
	number(c, &m.Term, &m.Index, &m.IndexTerm, &m.ConfigurationIndex)
	text(c, &m.Configuration, &m.Snapshot)
	c.require(m.Index > 1 && m.Index < endMarkIndex && validConfiguration(m.Configuration))
}

// rpc codes one of Raft's messages. It lets nothing through at which Raft would panic.
func (c *coder) rpc(message any) {
	switch m := message.(type) {
	case *raft.AppendEntriesRequest:
		c.header(&m.RPCHeader)
		number(c, &m.Term, &m.PrevLogEntry, &m.PrevLogTerm, &m.LeaderCommitIndex)
		c.entries(m)
	case *raft.AppendEntriesResponse:
		number(c, &m.Term, &m.LastLog)
		c.flag(&m.Success, &m.NoRetryBackoff)
	case *raft.RequestVoteRequest:
		c.header(&m.RPCHeader)
		number(c, &m.Term, &m.LastLogIndex, &m.LastLogTerm)
		c.flag(&m.LeadershipTransfer)
	case *raft.RequestVoteResponse:
		number(c, &m.Term)
		c.flag(&m.Granted)
	case *raft.RequestPreVoteRequest:
		c.header(&m.RPCHeader)
		number(c, &m.Term, &m.LastLogIndex, &m.LastLogTerm)
	case *raft.RequestPreVoteResponse:
		number(c, &m.Term)
		c.flag(&m.Granted)
	case *raft.TimeoutNowRequest:
		c.header(&m.RPCHeader)
	case *raft.TimeoutNowResponse:
	case *raft.InstallSnapshotResponse:
		number(c, &m.Term)
		c.flag(&m.Success)
	default:
		panic(fmt.Sprintf("%T is not a message", message))
	}
}

func (c *coder) header(h *raft.RPCHeader) {
	number(c, &h.ProtocolVersion)
	text(c, &h.ID, &h.Addr)
	c.require(len(h.ID) > 0 && len(h.Addr) > 0)
}

// entries leaves the indexes unsaid, so that there can be no gap among them.
func (c *coder) entries(m *raft.AppendEntriesRequest) {
	c.require(m.PrevLogEntry < endMarkIndex-maxList-1)
	index := m.PrevLogEntry
	list(c, &m.Entries, func(slot **raft.Log) {
		if index++; c.decoding {
			*slot = &raft.Log{Index: index}
		}
		e := *slot
		number(c, &e.Term)
		number(c, &e.Type)
		text(c, &e.Data)
		c.require(e.Type == raft.LogCommand || e.Type == raft.LogNoop || e.Type == raft.LogBarrier ||
			e.Type == raft.LogConfiguration && validConfiguration(e.Data))
	})
}

func validConfiguration(b []byte) bool {
	return len(b) <= maxFrame && guard(func() error { raft.DecodeConfiguration(b); return nil }) == nil
}

func isHeartbeat(m *raft.AppendEntriesRequest) bool {
	return m.PrevLogEntry == 0 && len(m.Entries) == 0 && m.LeaderCommitIndex == 0
}
