package quorum

import (
	"bytes"
	"errors"
	"net"
	"reflect"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"penstock/replication/metadata"
)

func samples() []any {
	who := newIdentity(3)
	peers := []Peer{{Node: 1, Directory: [16]byte{2}, Address: "a:1", End: 3, LastHeard: time.UnixMilli(4)}}
	founding := appending(1, 0, 0, 0, 0)
	founding.Entries = []*raft.Log{roster{{identity: who}}.firstEntry()}
	return []any{
		appending(2, 3, 1, 5, 4), founding, &raft.AppendEntriesResponse{Term: 1, LastLog: 2, NoRetryBackoff: true},
		&raft.RequestVoteRequest{RPCHeader: fromLeader, Term: 3, LastLogIndex: 2, LastLogTerm: 1, LeadershipTransfer: true},
		&raft.RequestPreVoteRequest{RPCHeader: fromLeader, Term: 3, LastLogIndex: 2, LastLogTerm: 1},
		&raft.RequestVoteResponse{Term: 1, Granted: true}, &raft.RequestPreVoteResponse{Term: 1, Granted: true},
		&raft.TimeoutNowRequest{RPCHeader: fromLeader}, &raft.TimeoutNowResponse{},
		snapshotAt(5, 2), &raft.InstallSnapshotResponse{Term: 1, Success: true},
		&greeting{Who: who, Controller: true, Address: "a:1", Group: "g", Applied: 4},
		&standing{Who: who, Group: "g", Blank: true, Founder: -1, Controllers: []string{"a:1", "b:1"}},
		&beat{Who: metadata.Member{Node: 1, Epoch: 2}, Applied: 3, Sent: 4}, &echo{Sent: 4},
		&request{ID: 1, Operation: opAddVoter, Command: reserve(1), Voter: who, Address: "a:1"},
		&reply{ID: 1, Index: 2, Status: Status{Leader: 3, Term: 4, HighWatermark: 5, Voters: peers}, Fault: 2, Reason: "r"},
		&checkpoint{Index: 1, Image: []byte("i")}, &commands{Entries: []entry{{index: 1, command: reserve(1)}}},
	}
}

func TestEveryMessageArrivesAsItWasSent(t *testing.T) {
	for _, message := range samples() {
		b := encode(message)
		if got, err := decode(b); err != nil || !reflect.DeepEqual(got, message) {
			t.Errorf("%+v arrives as %+v, %v", message, got, err)
		}
		if _, err := decode(b[:len(b)-1]); !errors.Is(err, errMalformed) {
			t.Errorf("%T, cut short, gives %v", message, err)
		}
	}
}

func TestWhatWouldPanicRaftIsRefused(t *testing.T) {
	for _, e := range []*raft.Log{{Type: 99}, {Type: raft.LogRemovePeerDeprecated}, {Type: raft.LogConfiguration, Data: []byte{0xc1}}} {
		m := appending(1, 0, 0, 0, 0)
		m.Entries = []*raft.Log{e}
		if _, err := decode(encode(m)); !errors.Is(err, errMalformed) {
			t.Errorf("%+v gives %v", e, err)
		}
	}
}

func linked(t *testing.T, limit int) (sender, receiver *link) {
	t.Helper()
	near, far := net.Pipe()
	return newLink(t.Context(), near, 0, 0), newLink(t.Context(), far, limit, testPatience)
}

func TestAShortMessagePassesALongOne(t *testing.T) {
	sender, receiver := linked(t, maxMessage)
	long := &checkpoint{Image: bytes.Repeat([]byte("long"), 16*maxFrame)}
	go sender.send(long) //nolint:errcheck // The receiver would notice.
	for range 2 {
		_, part, err := receiver.receiveFrame()
		must(t, err)
		receiver.parts = append(receiver.parts, part...)
	}
	go sender.send(&echo{}) //nolint:errcheck // Likewise.
	receiver.reader.Reset(slowReader{receiver.conn})
	_, err := expect[echo](receiver)
	must(t, err)
	receiver.reader.Reset(receiver.conn)
	if got, err := expect[checkpoint](receiver); err != nil || !bytes.Equal(got.Image, long.Image) {
		t.Errorf("the long one is mangled: %v", err)
	}
}

type slowReader struct{ net.Conn }

func (r slowReader) Read(b []byte) (int, error) {
	time.Sleep(20 * time.Millisecond)
	return r.Conn.Read(b)
}

func TestAMessageOverTheLimitIsRefused(t *testing.T) {
	sender, receiver := linked(t, 2*maxFrame)
	go sender.send(&checkpoint{Image: make([]byte, 3*maxFrame)}) //nolint:errcheck // It is cut off.
	if _, err := receiver.receive(); !errors.Is(err, errMalformed) {
		t.Errorf("got %v", err)
	}
}

// recording is a connection that reads from a buffer and writes to it.
type recording struct {
	net.Conn
	bytes *bytes.Buffer
}

func (r recording) Read(b []byte) (int, error)     { return r.bytes.Read(b) }
func (r recording) Write(b []byte) (int, error)    { return r.bytes.Write(b) }
func (recording) SetWriteDeadline(time.Time) error { return nil }
func (recording) Close() error                     { return nil }

func FuzzPeerInput(f *testing.F) {
	for _, message := range samples() {
		var sent bytes.Buffer
		_ = newLink(f.Context(), recording{bytes: &sent}, 0, 0).send(message)
		f.Add(sent.Bytes())
	}
	follower := &node{consensus: &consensus{directory: &directory{snapshots: &snapshots{kept: []*raft.SnapshotMeta{{Index: 4}}}}}}
	f.Fuzz(func(t *testing.T, input []byte) {
		l := newLink(t.Context(), recording{bytes: bytes.NewBuffer(input)}, maxFrame, 0)
		for message, err := l.receive(); err == nil; message, err = l.receive() {
			b := encode(message)
			if again, err := decode(b); err != nil || !bytes.Equal(encode(again), b) {
				t.Fatalf("%+v changes on a second trip: %v", message, err)
			}
			switch m := message.(type) {
			case *raft.AppendEntriesRequest:
				follower.fit(m)
			case *installation:
				_ = newMachine(nil).restoreSnapshot(m.Snapshot)
			case *reply:
				_ = m.err()
			}
		}
	})
}
