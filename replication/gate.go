package replication

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// gate holds producers back while leadership is handed over.
type gate struct {
	shut    atomic.Bool
	mu      sync.Mutex
	waiters []func()
}

// Congested reports whether produce requests should be left unread for now. If so, wake is called when to ask again.
func (m *Manager) Congested(wake func()) bool {
	return m.gate.holds(wake) || m.options.Engine.Congested(wake)
}

// Quiesce holds producers back until resume is called, and returns once all that they had sent is committed, or ctx
// is done. Leadership that moves in between leaves no batch in doubt, and the held requests learn where it went.
func (m *Manager) Quiesce(ctx context.Context) (resume func()) {
	m.gate.shut.Store(true)
	for sleep(ctx, time.Millisecond) && m.awaitsFollowers() {
	}
	return m.gate.open
}

func (m *Manager) awaitsFollowers() bool {
	for p := range m.partitions {
		if term := p.term.Load(); term != nil {
			if committed, err := term.Stored(p.log.End(), true); !committed && err == nil {
				return true
			}
		}
	}
	return false
}

func (g *gate) holds(wake func()) bool {
	if !g.shut.Load() {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.shut.Load() {
		g.waiters = append(g.waiters, wake)
	}
	return g.shut.Load()
}

func (g *gate) open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.shut.Store(false)
	for _, wake := range g.waiters {
		wake()
	}
	g.waiters = nil
}
