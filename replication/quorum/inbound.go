package quorum

import (
	"context"
	"errors"
	"net"

	"github.com/hashicorp/raft"
)

// serveRaft answers another member's calls, one at a time. A call that fails ends the connection.
func (c *consensus) serveRaft(conn net.Conn) {
	l := newLink(c.running, conn, maxMessage, 0)
	defer l.close()
	var leaderTerm uint64 // The term in which the caller leads, if it does.
	defer func() { c.election.lostConnection(leaderTerm) }()
	for {
		request, err := l.receive()
		var response any
		if err == nil {
			response, err = c.answer(request)
		}
		if m, ok := request.(*raft.AppendEntriesRequest); ok {
			leaderTerm = m.Term
		}
		if errors.Is(err, errMalformed) {
			c.logger.Warn("closing a controller's connection", "address", conn.RemoteAddr().String(), "error", err)
		}
		if err != nil || l.send(response) != nil {
			return
		}
	}
}

func (c *consensus) answer(request any) (any, error) {
	if m, ok := request.(*installation); ok {
		return c.install(m)
	}
	if m, ok := request.(*raft.AppendEntriesRequest); ok {
		if response := c.node.Load().hear(m); response != nil {
			return response, nil
		}
	}
	c.replacing.RLock()
	defer c.replacing.RUnlock()
	n := c.node.Load()
	switch m := request.(type) {
	case *raft.AppendEntriesRequest:
		return n.ask(n.ctx, n.fit(m))
	case *raft.RequestPreVoteRequest:
		return n.preVote(m)
	case *raft.RequestVoteRequest:
		return n.vote(m)
	case *raft.TimeoutNowRequest:
		return n.ask(n.ctx, m)
	}
	return nil, outOfTurn(request)
}

// hear notes a sign of the leader. A heartbeat that is no news it answers at once, since Raft's main goroutine may be
// waiting for the disk; Raft sees it too if it is free. Only the leader's lease rests on that answer.
func (n *node) hear(m *raft.AppendEntriesRequest) *raft.AppendEntriesResponse {
	term := n.raft.CurrentTerm()
	if m.Term >= term {
		n.election.heardLeader(parseIdentity(raft.ServerID(m.ID)).Node, m.Term)
	}
	if m.Term < term || !isHeartbeat(m) {
		return nil
	}
	select {
	case n.transport.inbox <- raft.RPC{Command: m, RespChan: make(chan raft.RPCResponse, 1)}:
	default:
	}
	return &raft.AppendEntriesResponse{Term: m.Term, Success: true}
}

// fit makes up for two things that Raft does not check in a request.
func (n *node) fit(m *raft.AppendEntriesRequest) *raft.AppendEntriesRequest {
	// It would commit up to the end of its own log, though that may go on with a deposed leader's entries.
	end := m.PrevLogEntry + uint64(len(m.Entries))
	m.LeaderCommitIndex = min(m.LeaderCommitIndex, end)

	// It would refuse entries that it has trimmed away. They were committed, so they match the leader's.
	if _, snapshot := n.snapshots.indexes(); end < snapshot {
		m.PrevLogEntry, m.Entries, m.LeaderCommitIndex = 0, nil, 0
	} else if m.PrevLogEntry < snapshot {
		known := snapshot - m.PrevLogEntry
		m.PrevLogEntry, m.PrevLogTerm, m.Entries = snapshot, m.Entries[known-1].Term, m.Entries[known:]
	}
	return m
}

// ask gives a request to Raft's main goroutine, and waits for the answer.
func (n *node) ask(ctx context.Context, request any) (any, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	answered := make(chan raft.RPCResponse, 1)
	select {
	case n.transport.inbox <- raft.RPC{Command: request, RespChan: answered}:
	case <-ctx.Done():
	}
	select {
	case answer := <-answered:
		return answer.Response, answer.Error
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// nobody is the header of a request that this node puts to its own Raft.
var nobody = raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}
