package replication

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"

	"penstock/replication/replica"
)

// A stream is messages end to end, in both directions. Numbers are big-endian:
//
//	0      1              9     17    25       29
//	+------+--------------+-----+-----+--------+---------+
//	| kind | subscription |  x  |  y  | length | payload |
//	+------+--------------+-----+-----+--------+---------+
const headerSize = 29

type kind uint8

// What x, y and the payload hold is given with each kind.
const (
	kindPing kind = iota + 1
	kindPong

	// From the follower.
	kindOpen        // The lane. It comes first.
	kindSubscribe   // Start, durable; topic id, partition, leader epoch, last epoch, end.
	kindProgress    // Start, durable.
	kindUnsubscribe // 1 if a batch came damaged, the follower's end. It follows every kindSubscribe in the end.

	// From the leader.
	kindRecords // Start, high watermark; whole batches, or nothing.
	kindVerdict // Kind and epoch in the high and low half, offset; producers.
	kindSwitch  // The subscription belongs on another lane.
)

const subscribeSize = 36

// lane is what a stream is for. Replicas that catch up have streams of their own, so that they never delay the ISR.
type lane int64

const (
	inSync lane = iota
	catchingUp
	throttledLane
)

var errProtocol = errors.New("the peer does not speak this release's replication protocol")

type message struct {
	kind         kind
	subscription uint64
	x, y         int64
	payload      []byte // Borrowed from the stream until the next message.
}

func appendHeader(b []byte, m message, length int) []byte {
	b = binary.BigEndian.AppendUint64(append(b, byte(m.kind)), m.subscription)
	return kbin.AppendUint32(kbin.AppendInt64(kbin.AppendInt64(b, m.x), m.y), uint32(length))
}

func parseHeader(b []byte) (m message, length int) {
	r := kbin.Reader{Src: b}
	return message{kind: kind(r.Int8()), subscription: uint64(r.Int64()), x: r.Int64(), y: r.Int64()}, int(r.Uint32())
}

func (m message) unexpected() error {
	return fmt.Errorf("%w: a message of kind %d and %d bytes was not expected", errProtocol, m.kind, len(m.payload))
}

func progressMessage(subscription uint64, p replica.Progress) message {
	return message{kind: kindProgress, subscription: subscription, x: p.Start, y: p.Durable}
}

func (m message) progress() replica.Progress { return replica.Progress{Start: m.x, Durable: m.y} }

func subscribeMessage(req replica.Request) message {
	m := progressMessage(req.Subscription, req.Progress)
	b := kbin.AppendInt32(kbin.AppendUuid(make([]byte, 0, subscribeSize), req.Partition.Topic), req.Partition.Index)
	m.kind, m.payload = kindSubscribe, kbin.AppendInt64(kbin.AppendInt32(kbin.AppendInt32(b, req.LeaderEpoch), req.LastEpoch), req.End)
	return m
}

func (m message) request() (replica.Request, error) {
	r := kbin.Reader{Src: m.payload}
	req := replica.Request{Subscription: m.subscription, Progress: m.progress()}
	req.Partition.Topic, req.Partition.Index = r.Uuid(), r.Int32()
	req.LeaderEpoch, req.LastEpoch, req.End = r.Int32(), r.Int32(), r.Int64()
	if !r.Ok() || req.Durable > req.End {
		return req, m.unexpected()
	}
	return req, nil
}

func verdictMessage(subscription uint64, v replica.Verdict) message {
	return message{kind: kindVerdict, subscription: subscription, x: int64(v.Kind)<<32 | int64(uint32(v.Epoch)), y: v.Offset, payload: v.Producers}
}

func (m message) verdict() replica.Verdict {
	return replica.Verdict{Kind: replica.VerdictKind(m.x >> 32), Epoch: int32(m.x), Offset: m.y, Producers: append([]byte(nil), m.payload...)}
}
