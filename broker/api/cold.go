package api

import (
	"context"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/net/loop"
	"penstock/net/wire"
)

const (
	// maxColdCalls bounds the cold requests being served at once, since even a tiny one can have a large response.
	maxColdCalls = 64

	// smallColdBytes is the size up to which that bounds a request well enough. Larger ones also share
	// Server.coldBytes, so that a flood of them delays only each other.
	smallColdBytes = 8 << 10
	coldRetryDelay = 5 * time.Millisecond

	// maxColdEntries bounds the elements of all arrays in a request together.
	maxColdEntries = 250_000
)

// call is what a cold handler knows besides its request.
type call struct {
	ctx      context.Context
	listener string
	local    netip.AddrPort // The address that the client reached.
}

// cold makes a handler of a function that may block. The version of its response is set for it.
//
// It runs when its reply is polled, and not by Offload, whose few workers are for computing: a request that waits for
// the controller or a disk would keep them from decompressing, and a batch that is slow to decompress would keep
// everyone from their metadata.
func cold[Request kmsg.Request](serve func(*call, Request) kmsg.Response) handler {
	serveAny := func(c *call, req kmsg.Request) kmsg.Response { return serve(c, req.(Request)) }
	return func(c *connection, h wire.Header, body []byte) loop.Outcome {
		var reserved int64
		if len(body) > smallColdBytes {
			if reserved = int64(len(body)); !c.reserveColdBytes(reserved) {
				return loop.Later
			}
		}
		c.conn.Queue(&coldReply{owner: c, serve: serveAny, header: h, body: slices.Clone(body), reserved: reserved})
		return loop.Hold
	}
}

// reserveColdBytes takes a share of the budget, or arranges for the frame to be offered again. It never succeeds at the
// first offer: by the second all earlier replies have been sent, so a client that does not read them holds no share.
func (c *connection) reserveColdBytes(n int64) bool {
	switch {
	case !c.awaitsColdBytes:
		c.awaitsColdBytes = true
		c.conn.Wake()
	case c.server.coldBytes.TryAcquire(n):
		c.awaitsColdBytes = false
	default:
		c.conn.Alarm(c.conn.Now().Add(coldRetryDelay))
	}
	return !c.awaitsColdBytes
}

// coldReply is a cold request and, once a worker has served it, its response.
type coldReply struct {
	owner    *connection
	serve    func(*call, kmsg.Request) kmsg.Response
	header   wire.Header
	body     []byte
	reserved int64 // Its share of Server.coldBytes.

	// The worker sets one of these.
	response []byte
	err      error
}

func (r *coldReply) Poll(out *loop.Output) loop.Status {
	switch {
	case r.err != nil:
		r.owner.refuse(fmt.Errorf("%s version %d: %w", kmsg.NameForKey(r.header.Key), r.header.Version, r.err))
		return loop.Failed
	case r.response == nil:
		r.owner.conn.Go(r.run)
		return loop.Waiting
	default:
		out.B = append(out.B, r.response...)
		return loop.Done
	}
}

func (r *coldReply) run() {
	c := r.owner
	if r.err = c.server.coldCalls.Acquire(c.server.ctx, 1); r.err != nil {
		return
	}
	defer c.server.coldCalls.Release(1)

	var req kmsg.Request
	if req, r.err = decodeCold(r.header, r.body); r.err == nil {
		r.response = encodeCold(r.header, r.serve(&c.call, req))
	}
}

func (r *coldReply) Release() { r.owner.server.coldBytes.Release(r.reserved) }

func decodeCold(h wire.Header, body []byte) (kmsg.Request, error) {
	req := kmsg.RequestForKey(h.Key) // Always a new one: kmsg does not clear what it decodes into.
	req.SetVersion(h.Version)
	if err := req.ReadFrom(body); err != nil {
		return nil, err
	}
	if len(body) <= wire.MaxStringLen {
		return req, nil // Too short to break either limit.
	}
	entries := 0
	return req, checkLimits(reflect.ValueOf(req), &entries)
}

// checkLimits refuses what kmsg lets through: strings that older versions cannot carry, and arrays without end.
func checkLimits(v reflect.Value, entries *int) (err error) {
	switch v.Kind() {
	case reflect.String:
		if v.Len() > wire.MaxStringLen {
			return wire.ErrLongString
		}
	case reflect.Pointer:
		return checkLimits(v.Elem(), entries)
	case reflect.Struct:
		for i := 0; i < v.NumField() && err == nil; i++ {
			err = checkLimits(v.Field(i), entries)
		}
	case reflect.Slice:
		if *entries += v.Len(); *entries > maxColdEntries {
			return wire.ErrTooMany
		}
		for i := 0; i < v.Len() && err == nil; i++ {
			err = checkLimits(v.Index(i), entries)
		}
	default:
	}
	return err
}

func encodeCold(h wire.Header, resp kmsg.Response) []byte {
	resp.SetVersion(h.Version)
	frame := resp.AppendTo(wire.BeginResponse(nil, h))
	wire.EndResponse(frame, 0)
	return frame
}
