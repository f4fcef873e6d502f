// Package sim runs a cluster's replicas and metadata through faults, on one thread and from one seed.
//
// The rules are the product's own: package replica, [metadata.Image.Apply], [controller.Leases] and [producer.Table].
// Around them are models of the disks, the streams, the metadata log and the clients. A run has a storm of faults, with
// the promises checked after every step, and then a calm in which the cluster must mend itself.
//
// Nothing here may read a clock, start a goroutine or range over a map.
package sim

import (
	"fmt"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"penstock/engine/producer"
)

const (
	ms = time.Millisecond

	tick   = 50 * ms
	lease  = 300 * ms
	maxLag = 900 * ms

	storm       = 8 * time.Second
	longestCalm = 20 * time.Second

	maxNodes = 5
)

// Result is what came of a run.
type Result struct {
	Err   error  // The promise that was broken, if any.
	Hash  uint64 // Of every step. A seed always gives the same.
	Steps int
	Seen  Tally
}

// plan is what a seed fixes for the whole run. Runs that differ in kind find more than runs that all have everything.
type plan struct {
	size, partitions int
	// covered keeps within what the promises cover: a min ISR of 2 or more, one lost copy at a time, and no unclean
	// election. Nothing may then be lost, and no operator be needed. Otherwise only a lossy election may lose anything.
	covered  bool
	unsynced bool // As with penstock.sync=false.
	faultGap time.Duration
	slowness int // One delay in so many is a long one.
	weights  []int
}

type world struct {
	plan
	random *rand.Rand
	trace  io.Writer
	result Result

	now    time.Duration
	agenda agenda
	calm   bool

	nodes     []*node // Ids count from 1, as 0 stands for the controller.
	cutUntil  [maxNodes + 1][maxNodes + 1]time.Duration
	quorum    quorum
	ledgers   []*ledger // By partition.
	batches   []*stored // All that were ever appended, by serial number.
	producers []*sender
	budget    *producer.Budget
	lastID    int64 // Of starts, directories, producers and values.
}

// broken is the panic that ends a run.
type broken struct{ error }

// Run simulates one seed. If trace is not nil, it is told the story.
func Run(seed uint64, trace io.Writer) (result Result) {
	w := &world{random: rand.New(rand.NewPCG(seed, 0)), trace: trace, budget: producer.NewBudget(1 << 30)}
	w.result.Seen = make(Tally, len(branches))
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case broken:
			w.result.Err = cause.error
		default:
			w.result.Err = fmt.Errorf("at %v: panic: %v\n%s", w.now, cause, debug.Stack())
		}
		result = w.result
	}()
	w.choosePlan()
	w.found()
	w.startClients()
	w.after(tick, nil, w.injectFault)
	w.runUntil(storm)
	w.heal()
	return w.result
}

func (w *world) choosePlan() {
	w.plan = plan{
		size: 3 + w.random.IntN(maxNodes-2), partitions: 1 + w.random.IntN(2),
		covered: w.oneIn(2), unsynced: w.oneIn(4),
		faultGap: pick(w, []time.Duration{150 * ms, 400 * ms, 900 * ms}), slowness: pick(w, []int{8, 30, 200}),
	}
	for _, f := range faults {
		w.weights = append(w.weights, f.weight*pick(w, []int{0, 1, 1, 4}))
	}
	w.logf("%+v", w.plan)
}

func (w *world) runUntil(end time.Duration) {
	for w.agenda.events[0].at <= end {
		e := w.agenda.pop()
		w.now = e.at
		switch p := e.on; {
		case p != nil && p.dead:
		case p != nil && p.pausedUntil > w.now:
			w.after(p.pausedUntil-w.now, p, e.do)
		default:
			e.do()
			w.result.Steps++
			w.mix(uint64(e.at), e.serial)
			w.check()
		}
	}
	w.now = end
}

// after schedules a step. One that belongs to a process waits out its pauses, and dies with it.
func (w *world) after(delay time.Duration, on *process, do func()) {
	w.agenda.push(event{at: w.now + delay, on: on, do: do})
}

func (w *world) mix(a, b uint64) {
	const prime = 1099511628211
	w.result.Hash = ((w.result.Hash^a)*prime ^ b) * prime
}

func (w *world) failf(format string, args ...any) {
	panic(broken{fmt.Errorf("at %v: %s", w.now, fmt.Sprintf(format, args...))})
}

func (w *world) logf(format string, args ...any) {
	if w.trace != nil {
		_, _ = fmt.Fprintf(w.trace, "%9.3f  %s\n", w.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

func (w *world) newID() int64 {
	w.lastID++
	return w.lastID
}

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.random.Int64N(int64(d))) }

// delay is how long a message or a write takes. In the storm a few take long enough for anything to overtake them.
func (w *world) delay() time.Duration {
	if w.calm || !w.oneIn(w.slowness) {
		return w.upTo(4 * ms)
	}
	return w.upTo(pick(w, []time.Duration{30 * ms, 30 * ms, 100 * ms, 500 * ms}))
}

func pick[T any](w *world, list []T) T { return list[w.random.IntN(len(list))] }
