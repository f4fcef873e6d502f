// Package peer opens connections between nodes, on the ports that Kafka's protocol already has.
//
// The dialler sends one request in Kafka's framing, under a key of our own that is never advertised. Its body is:
//
//	+-----------------+------------------+--------------+---------------+-----------------+
//	| purpose (int16) | cluster (string) | node (int32) | epoch (int64) | target (string) |
//	+-----------------+------------------+--------------+---------------+-----------------+
//
// The body of the reply is a nullable string in every version: the reason for a refusal, or null. The dialler sends
// nothing more until it has that. From then on the connection is a plain stream, and the purpose says what it carries.
package peer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"penstock/net/wire"
)

const (
	// Key is the request's API key, far above those that Kafka gives out.
	Key = 0x7073
	// MaxFrameBytes bounds the request and the reply.
	MaxFrameBytes = 4 << 10

	version       = 0
	neverFlexible = math.MaxInt16
	clientID      = "penstock"
	sizeBytes     = 4
)

// Purpose is what a connection will carry.
type Purpose int8

// The purposes.
const (
	Raft        Purpose = iota // Between controllers.
	Control                    // From any node to a controller.
	Replication                // From a follower to its leader.
)

func (p Purpose) String() string {
	switch p {
	case Raft:
		return "raft"
	case Control:
		return "control"
	case Replication:
		return "replication"
	}
	return fmt.Sprintf("purpose %d", int8(p))
}

// Hello is what a dialler says of itself.
type Hello struct {
	Purpose Purpose
	Cluster string // May be empty before the cluster is founded, except for Replication.
	Node    int32
	Epoch   int64
	Target  string // Whom the dialler means to reach, in the acceptor's terms.
}

func (h Hello) request() []byte {
	w := wire.Writer{B: make([]byte, sizeBytes)}
	w.Int16(Key)
	w.Int16(version)
	w.Int32(0) // The correlation id.
	w.String(clientID)
	w.Int16(int16(h.Purpose))
	w.String(h.Cluster)
	w.Int32(h.Node)
	w.Int64(h.Epoch)
	w.String(h.Target)
	binary.BigEndian.PutUint32(w.B, uint32(len(w.B)-sizeBytes))
	return w.B
}

func parseHello(header wire.Header, body []byte) (Hello, error) {
	if header.Version != version {
		return Hello{}, fmt.Errorf("this node speaks version %d to its peers, and not %d; run the same release on both",
			version, header.Version)
	}
	r := wire.NewReader(body, false)
	purpose := r.Int16()
	h := Hello{Purpose: Purpose(purpose), Cluster: string(r.String()), Node: r.Int32(), Epoch: r.Int64(), Target: string(r.String())}
	switch {
	case r.Err() != nil:
		return h, fmt.Errorf("the greeting is malformed: %w", r.Err())
	case purpose < int16(Raft) || purpose > int16(Replication):
		return h, fmt.Errorf("purpose %d is unknown; run the same release on both nodes", purpose)
	case h.Purpose == Replication && h.Cluster == "":
		return h, errors.New("a follower must name its cluster")
	}
	return h, nil
}

// readFrame reads one frame and not a byte more, since what follows belongs to the connection's next owner.
func readFrame(r io.Reader) ([]byte, error) {
	var size [sizeBytes]byte
	if _, err := io.ReadFull(r, size[:]); err != nil {
		return nil, err
	}
	n := binary.BigEndian.Uint32(size[:])
	if n > MaxFrameBytes {
		return nil, fmt.Errorf("it sent a frame of %d bytes, and so speaks another protocol", n)
	}
	frame := make([]byte, n)
	_, err := io.ReadFull(r, frame)
	return frame, err
}
