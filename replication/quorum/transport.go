package quorum

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/hashicorp/raft"

	"penstock/net/peer"
)

// transport is how Raft reaches the other members, and the queue by which they reach it.
type transport struct {
	node     *node
	ready    chan struct{} // Closed once node.raft is set.
	inbox    chan raft.RPC
	channels channels
}

// Without the second, Raft would quietly do without pre-votes.
var (
	_ raft.Transport   = (*transport)(nil)
	_ raft.WithPreVote = (*transport)(nil)
)

func newTransport(n *node) *transport {
	return &transport{node: n, ready: make(chan struct{}), inbox: make(chan raft.RPC, 1)}
}

func (t *transport) Consumer() <-chan raft.RPC { return t.inbox }

// LocalAddr is what Raft names a candidate or a leader by.
func (t *transport) LocalAddr() raft.ServerAddress { return raft.ServerAddress(t.node.self.serverID()) }

func (*transport) EncodePeer(id raft.ServerID, _ raft.ServerAddress) []byte { return []byte(id) }
func (*transport) DecodePeer(b []byte) raft.ServerAddress                   { return raft.ServerAddress(b) }

// SetHeartbeatHandler declines Raft's fast path. It changes the term and the state beside Raft's main goroutine, so a
// deposed leader that is appending can stamp its entries with its successor's term.
func (*transport) SetHeartbeatHandler(func(raft.RPC)) {}

func (*transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

func (t *transport) AppendEntries(
	id raft.ServerID, target raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse,
) error {
	channel, err := deliver(t, raft.Server{ID: id, Address: target}, request.Term, isHeartbeat(request), request, response)
	if err == nil && response.Term <= request.Term {
		var matched uint64
		if response.Success {
			matched = request.PrevLogEntry + uint64(len(request.Entries))
		}
		channel.note(matched, t.node.raft.CommitIndex())
	}
	return err
}

func (t *transport) InstallSnapshot(
	id raft.ServerID, target raft.ServerAddress, request *raft.InstallSnapshotRequest, response *raft.InstallSnapshotResponse,
	source io.Reader,
) error {
	snapshot, err := io.ReadAll(source)
	if err != nil {
		return err
	}
	_, err = deliver(t, raft.Server{ID: id, Address: target}, request.Term, false, &installation{
		Term: request.Term, Index: request.LastLogIndex, IndexTerm: request.LastLogTerm,
		Configuration: request.Configuration, ConfigurationIndex: request.ConfigurationIndex, Snapshot: snapshot,
	}, response)
	return err
}

func (t *transport) RequestVote(
	id raft.ServerID, _ raft.ServerAddress, request *raft.RequestVoteRequest, response *raft.RequestVoteResponse,
) error {
	return callOnce(t.node.ctx, t, parseIdentity(id), request, response)
}

func (t *transport) RequestPreVote(
	id raft.ServerID, _ raft.ServerAddress, request *raft.RequestPreVoteRequest, response *raft.RequestPreVoteResponse,
) error {
	return callOnce(t.node.ctx, t, parseIdentity(id), request, response)
}

func (t *transport) TimeoutNow(
	id raft.ServerID, _ raft.ServerAddress, request *raft.TimeoutNowRequest, response *raft.TimeoutNowResponse,
) error {
	return callOnce(t.node.ctx, t, parseIdentity(id), request, response)
}

// dial prefers the address in this node's settings to the one in the log.
func (t *transport) dial(ctx context.Context, who identity) (*link, error) {
	<-t.ready
	s, _ := t.node.roster().find(who)
	address := cmp.Or(t.node.options.addressOf(who.Node), s.address)
	return t.node.dial(ctx, address, peer.Hello{Purpose: peer.Raft, Target: string(who.serverID())}, 2*raftTimeout)
}

// callOnce makes a call on a connection of its own.
func callOnce[R any](ctx context.Context, t *transport, who identity, request any, response *R) error {
	l, err := t.dial(ctx, who)
	if err != nil {
		return err
	}
	defer l.close()
	answer, err := exchange[R](l, request)
	if err == nil {
		*response = *answer
	}
	return err
}

// deliver repeats a leader's call until it is answered or no longer matters. Told of the failures, Raft would back off
// for up to ten seconds, and a voter that had just returned would be of no use to the majority for that long.
func deliver[R any](t *transport, to raft.Server, term uint64, heartbeat bool, request any, response *R) (*channel, error) {
	<-t.ready
	n, who := t.node, parseIdentity(to.ID)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, raftTimeout/5) {
		if s, seated := n.roster().find(who); !seated || s.server().Address != to.Address || !n.leadsIn(term) {
			return nil, ErrNotLeader
		}
		c := t.channels.to(n.ctx, who)
		answer, err := call[R](t, c, heartbeat, request)
		if heartbeat {
			c.report(n, err)
		}
		if err == nil {
			*response = *answer
			return c, nil
		}
		if !sleep(n.ctx, pause) {
			return nil, err
		}
	}
}
