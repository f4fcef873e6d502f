package engine

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"penstock/engine/tail"
)

// memory keeps the tails within their budget. As it runs short it first evicts what is only cached, then has every
// log flush, and only then holds producers back.
type memory struct {
	engine *Engine
	budget int64
	pool   tail.Pool
	awake  atomic.Int64 // Logs that hold chunks.
	short  signal

	cachedBytes atomic.Int64
	hasWaiters  atomic.Bool

	mu      sync.Mutex
	cached  []cachedRun // Oldest first, from head on.
	head    int
	waiters []waiter
}

// waiter is to be woken once the memory in use is within a limit.
type waiter struct {
	limit int64
	wake  func()
}

// cachedRun is part of a tail that is in its file too.
type cachedRun struct {
	segment  *segment
	from, to int64
	at       int64 // In Engine.seconds.
}

func (m *memory) init(e *Engine) { m.engine, m.budget, m.short = e, e.opts.TailBytes, newSignal() }

// share is the most that each awake log should gather before it writes. They average under half of that.
func (m *memory) share() int64 { return m.budget / max(m.awake.Load(), 1) }

// pressing returns the memory in use, less what is stuck behind a disk that cannot be written.
// That part is bounded, as such a disk takes no appends, and it must not hold back the others.
func (m *memory) pressing() int64 {
	inUse := m.pool.InUse()
	for _, s := range m.engine.stores {
		if s.space.starved.Load() || s.err() != nil {
			inUse -= s.space.unsettled()
		}
	}
	return inUse
}

func (m *memory) above(limit int64) bool { return m.pool.InUse() > limit && m.pressing() > limit }

func (m *memory) isShort() bool { return m.above(m.budget / 8 * 7) }

// isFilling leaves out the cache, which needs no write to be given back.
func (m *memory) isFilling() bool { return m.above(m.budget/4*3 + m.cachedBytes.Load()) }

// check is called after a tail has grown.
func (m *memory) check() {
	if m.isShort() {
		m.short.raise()
	}
}

func (m *memory) reclaimLoop() {
	for m.short.wait(m.engine.ctx) {
		m.evictWhile(func(cachedRun) bool { return m.above(m.budget / 4 * 3) })
		if m.isShort() {
			m.restLogsIdleSince(math.MaxInt64)
			m.engine.sleep(retryInterval / 5) // Let the flushes work before every log is asked again.
			m.check()
		}
		m.ease()
	}
}

func (m *memory) restLogsIdleSince(seconds int64) {
	if m.awake.Load() == 0 {
		return
	}
	for _, s := range m.engine.stores {
		for _, l := range s.allLogs() {
			l.restIfIdleSince(seconds)
		}
	}
}

// expire gives back what has gone unused for a while.
func (m *memory) expire(now int64) {
	m.evictWhile(func(oldest cachedRun) bool { return oldest.at <= now-idleSeconds })
	m.restLogsIdleSince(now - idleSeconds)
}

func (m *memory) cache(s *segment, from, to int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.head > len(m.cached)/2 {
		n := copy(m.cached, m.cached[m.head:])
		clear(m.cached[n:])
		m.cached, m.head = m.cached[:n], 0
	}
	m.cached = append(m.cached, cachedRun{segment: s, from: from, to: to, at: m.engine.seconds.Load()})
	m.cachedBytes.Add(to - from)
}

// relieve is called, with no lock held, after tails were shed.
func (m *memory) relieve() {
	overfull := func(cachedRun) bool { return m.cachedBytes.Load() > m.budget/4 }
	if overfull(cachedRun{}) {
		m.evictWhile(overfull)
	}
	m.ease()
}

func (m *memory) evictWhile(wanted func(oldest cachedRun) bool) {
	for {
		m.mu.Lock()
		if m.head == len(m.cached) || !wanted(m.cached[m.head]) {
			m.mu.Unlock()
			return
		}
		run := m.cached[m.head]
		m.cached[m.head] = cachedRun{}
		m.head++
		m.cachedBytes.Add(run.from - run.to)
		m.mu.Unlock()

		run.segment.log.mu.Lock()
		run.segment.evict(run.to)
		run.segment.log.mu.Unlock()
	}
}

// copiesLimit is how far followers may go beyond the budget.
func (m *memory) copiesLimit() int64 { return m.budget / 4 * 5 }

// congested may miss an ease that runs beside it, so it has the reclaimer call ease again.
func (m *memory) congested(limit int64, wake func()) bool {
	if !m.above(limit) {
		return false
	}
	m.mu.Lock()
	m.waiters = append(m.waiters, waiter{limit: limit, wake: wake})
	m.hasWaiters.Store(true)
	m.mu.Unlock()
	m.short.raise()
	return true
}

func (m *memory) ease() {
	if !m.hasWaiters.Load() || m.above(m.copiesLimit()) {
		return
	}
	var eased []waiter
	m.mu.Lock()
	m.waiters = slices.DeleteFunc(m.waiters, func(w waiter) bool {
		if m.above(w.limit) {
			return false
		}
		eased = append(eased, w)
		return true
	})
	m.hasWaiters.Store(len(m.waiters) > 0)
	m.mu.Unlock()
	for _, w := range eased {
		w.wake()
	}
}
