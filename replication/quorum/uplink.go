package quorum

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"penstock/replication/metadata"
)

const (
	// The controller is given up after silentBeats without a frame from it, but never sooner than leastSilence.
	silentBeats, leastSilence = 4, 600 * time.Millisecond
	// maxUnapplied bounds the messages that wait to be applied. Beyond it, the connection is not read.
	maxUnapplied = 1024
)

// uplink is a control connection, as the node that made it sees it.
type uplink struct {
	*Quorum
	link *link
	ctx  context.Context
	end  context.CancelCauseFunc

	room    *semaphore.Weighted
	mutex   sync.Mutex
	lastID  uint64
	waiting map[uint64]chan *reply
}

// stayConnected keeps a connection to the controller, whichever node that is, until ctx ends.
func (q *Quorum) stayConnected(ctx context.Context) {
	for {
		f := q.search(ctx)
		if f == nil {
			return
		}
		q.group.set(f.standing.Group)
		q.hints.set(f.standing.Controllers)
		began := time.Now()
		q.logger.Info("following the controller", "controller", f.standing.Who.Node)
		switch err := q.follow(ctx, f.link); {
		case ctx.Err() != nil:
			return
		case errors.Is(err, metadata.ErrNewerFormat):
			q.fail(fmt.Errorf("cannot follow the controller: %w; run that release or a later one", err))
		default:
			q.logger.Info("lost the controller", "controller", f.standing.Who.Node, "cause", err)
		}
		sleep(ctx, 50*time.Millisecond-time.Since(began)) // In case it fails at once every time.
	}
}

// follow returns why the connection ended.
func (q *Quorum) follow(ctx context.Context, l *link) error {
	u := &uplink{Quorum: q, link: l, room: semaphore.NewWeighted(maxInFlight), waiting: map[uint64]chan *reply{}}
	u.ctx, u.end = context.WithCancelCause(ctx)
	l.limit, l.patience = maxMessage, max(silentBeats*q.options.Heartbeat, leastSilence)
	committed := make(chan any, maxUnapplied)

	var parts sync.WaitGroup
	parts.Go(func() { u.end(u.receive(committed)) })
	parts.Go(func() { u.end(u.apply(committed)) })
	parts.Go(func() { u.end(u.sendBeats()) })
	q.route.set(u)
	<-u.ctx.Done()
	q.route.set(nil)
	l.close()
	parts.Wait()
	return context.Cause(u.ctx)
}

func (u *uplink) sendBeats() error {
	ticker := time.NewTicker(u.options.Heartbeat)
	defer ticker.Stop()
	for {
		b := beat{Applied: u.machine.applied.get(), Sent: u.lease.now()}
		if who := u.announced.Load(); who != nil {
			b.Who = *who
		}
		if err := u.link.send(&b); err != nil || !await(u.ctx, ticker.C) {
			return err
		}
	}
}

// receive leaves the applying to another goroutine, so that no echo waits for it.
func (u *uplink) receive(committed chan<- any) error {
	for {
		message, err := u.link.receive()
		if err != nil {
			return err
		}
		switch m := message.(type) {
		case *echo:
			u.lease.renew(m.Sent)
		case *reply:
			if waiter := u.claim(m.ID); waiter != nil {
				waiter <- m
			}
		default:
			select {
			case committed <- m:
			case <-u.ctx.Done():
				return nil
			}
		}
	}
}

func (u *uplink) apply(committed <-chan any) (err error) {
	for err == nil {
		select {
		case <-u.ctx.Done():
			return nil
		case message := <-committed:
			switch m := message.(type) {
			case *checkpoint:
				err = u.machine.restore(m)
			case *commands:
				for i := 0; i < len(m.Entries) && err == nil; i++ {
					err = u.machine.apply(m.Entries[i])
				}
			default:
				err = outOfTurn(m)
			}
		}
	}
	return err
}

func (u *uplink) scope() context.Context { return u.ctx }

func (u *uplink) handle(ctx context.Context, r request) (*reply, error) {
	if err := u.room.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	answered := make(chan *reply, 1)
	u.mutex.Lock()
	u.lastID++
	r.ID, u.waiting[u.lastID] = u.lastID, answered
	u.mutex.Unlock()
	go u.link.send(&r) //nolint:errcheck // It may block, and a failure ends the connection.
	select {
	case answer := <-answered:
		return answer, answer.err()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// claim ends a request. One whose caller has left keeps its room until then, as it does on the controller.
func (u *uplink) claim(id uint64) chan<- *reply {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	waiter := u.waiting[id]
	if waiter != nil {
		delete(u.waiting, id)
		u.room.Release(1)
	}
	return waiter
}
