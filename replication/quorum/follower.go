package quorum

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"penstock/replication/metadata"
)

// idleTimeout ends the control connection of a node that has long been silent. Its lease runs out much sooner.
const idleTimeout = time.Minute

// follower is a control connection, as the controller sees it.
type follower struct {
	greeting
	link     *link
	requests atomic.Int32

	// These are under the reign's mutex.
	announced metadata.Member
	progress  progress
}

// serveControl answers a node's greeting, and serves it if this node leads or soon does.
func (c *consensus) serveControl(conn net.Conn) {
	l := newLink(c.running, conn, maxFrame, 10*greetTimeout)
	defer l.close()
	g, err := expect[greeting](l)
	if err != nil {
		return
	}
	r, leads := c.route.get().(*reign)
	if foreign := groupsDiffer(g.Group, c.knownGroup()); foreign || !leads {
		if l.send(c.standing(false)) != nil || foreign {
			return
		}
		ctx, cancel := context.WithTimeout(c.running, parkTime)
		r = c.awaitReign(ctx, nil)
		cancel()
	}
	// A node that has applied more than this one has been following its successor.
	if r == nil || groupsDiffer(g.Group, c.knownGroup()) || g.Applied > c.machine.applied.get() {
		return
	}
	if l.send(c.standing(true)) != nil {
		return
	}
	if err := r.serve(&follower{greeting: *g, link: l}); errors.Is(err, errMalformed) {
		c.logger.Warn("closing a node's control connection", "node", g.Who.Node, "error", err)
	}
}

func (c *consensus) standing(leads bool) *standing {
	return &standing{
		Who: c.self, Group: c.knownGroup(), Leads: leads, Blank: c.blank(), Founder: c.founder.Load(),
		Controllers: c.addresses(c.seats().voters()),
	}
}

// serve reads a node's connection until it or the term ends. All that may wait is left to other goroutines, so that
// a beat is echoed as soon as it arrives.
func (r *reign) serve(f *follower) error {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	context.AfterFunc(ctx, f.link.close)
	defer r.dismiss(f)

	// A node greets every controller, some perhaps under two names. It speaks again only on the connection it keeps.
	enrol := sync.OnceFunc(func() {
		r.enrol(f)
		helpers.Go(func() { r.feed(ctx, f) })
	})
	f.link.limit, f.link.patience = maxCommand+maxFrame, idleTimeout
	for {
		message, err := f.link.receive()
		if err != nil {
			return err
		}
		enrol()
		switch m := message.(type) {
		case *beat:
			r.note(f, m)
			_ = f.link.send(&echo{Sent: m.Sent})
		case *request:
			if f.requests.Add(1) > 2*maxInFlight { // A node may send the next as soon as it has a reply.
				return fmt.Errorf("%w: too many requests are in flight", errMalformed)
			}
			helpers.Go(func() { r.respond(ctx, f, m) })
		default:
			return outOfTurn(m)
		}
	}
}

func (r *reign) respond(ctx context.Context, f *follower, m *request) {
	defer f.requests.Add(-1)
	answer, err := r.handle(ctx, *m)
	if err != nil {
		answer = refusal(err)
	}
	answer.ID = m.ID
	_ = f.link.send(answer)
}

// feed sends a node what is committed. One that has nothing begins with a checkpoint, which spares it the replay.
func (r *reign) feed(ctx context.Context, f *follower) {
	for sent := f.Applied; ; {
		if _, err := r.machine.applied.until(ctx, func(index uint64) bool { return index > sent }); err != nil {
			return
		}
		var message any
		if entries, known := r.machine.since(sent); known && (sent > 0 || len(entries) == 1) {
			message, sent = &commands{Entries: entries}, entries[len(entries)-1].index
		} else {
			c := r.latestCheckpoint()
			message, sent = c, c.Index
		}
		if f.link.send(message) != nil {
			return
		}
	}
}

func (r *reign) latestCheckpoint() *checkpoint {
	r.checkpointing.Lock()
	defer r.checkpointing.Unlock()
	if now, _ := r.machine.freeze(); r.checkpoint == nil || r.checkpoint.Index < now.index {
		r.checkpoint = now.checkpoint()
	}
	return r.checkpoint
}

func (r *reign) enrol(f *follower) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	f.progress = progress{end: f.Applied, heard: time.Now()}
	if r.followers[f] = struct{}{}; f.Controller {
		signal(r.arrival)
	}
}

func (r *reign) note(f *follower, m *beat) {
	applied := r.machine.applied.get()
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if f.progress.end, f.progress.heard = m.Applied, time.Now(); m.Applied >= applied {
		f.progress.caughtUp = f.progress.heard
	}
	if m.Who.Epoch != 0 && m.Who.Node == f.Who.Node {
		f.announced = m.Who
		r.sign(Sign{Who: m.Who})
	}
}

// dismiss also speaks for a node that died before it could announce itself.
func (r *reign) dismiss(f *follower) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if _, enrolled := r.followers[f]; !enrolled {
		return
	}
	delete(r.followers, f)
	if f.announced.Epoch != 0 {
		r.sign(Sign{Who: f.announced, Closed: true})
	} else if n := r.Image().Node(f.Who.Node); n != nil {
		r.sign(Sign{Who: n.Member(), Closed: true})
	}
}

// attendee is a node that is connected.
type attendee struct {
	greeting
	progress
}

// attendance returns each node once, as it was last heard.
func (r *reign) attendance() map[identity]attendee {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	all := make(map[identity]attendee, len(r.followers))
	for f := range r.followers {
		if f.progress.heard.After(all[f.Who].heard) {
			all[f.Who] = attendee{f.greeting, f.progress}
		}
	}
	return all
}
