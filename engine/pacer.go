package engine

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// basePace is the bandwidth that background work always gets, in bytes a second.
	basePace = 48 << 20
	// jobCost is what opening, syncing and closing a file is reckoned to cost, in bytes.
	jobCost = 48 << 10
)

// pacer spreads flushes and checkpoints over time. A sync of the journal waits for whatever else the device was
// given before it, so a burst of them would show in every producer's latency.
type pacer struct {
	ingest  atomic.Int64 // Bytes a second that are being appended.
	counted int64        // Owned by the tick.

	mu      sync.Mutex
	charged int64
	next    time.Time
}

func (p *pacer) observe(appended int64) {
	p.ingest.Store((appended - p.counted) * int64(time.Second/tickInterval))
	p.counted = appended
}

// charge accounts for one job, and for the bytes written since the last. It returns how long to pause.
func (p *pacer) charge(written int64) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	cost := jobCost + min(max(written-p.charged, 0), maxWriteBytes)
	p.charged = written
	now := time.Now()
	if p.next.Before(now) {
		p.next = now
	}
	p.next = p.next.Add(time.Duration(cost) * time.Second / time.Duration(basePace+4*p.ingest.Load()))
	return p.next.Sub(now)
}

// paced runs a background job, and then pauses, unless nobody would gain by that or there is no time to lose.
func (s *store) paced(job func()) {
	job()
	if s.recovering || s.pacer.ingest.Load() == 0 || s.engine.memory.isFilling() || s.cuts.urgent() || s.journal.Backlog() > s.space.maxJournal/4*3 {
		return
	}
	if pause := s.pacer.charge(s.space.settled.Load()); pause > time.Millisecond {
		s.engine.sleep(pause)
	}
}
