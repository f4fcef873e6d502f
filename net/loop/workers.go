package loop

import (
	"slices"
	"sync"
	"sync/atomic"
)

// A job is work that one connection does off its loop. Each connection has two, and reuses them.
type job struct {
	conn    *Conn
	workers *workers
	state   jobState // Owned by the loop.
	launch  func()   // Bound once, so that starting a goroutine allocates nothing.

	// These belong to the worker from start until ended is set.
	work        func()
	workOnFrame func([]byte)
	frame       []byte
	panicked    bool
	ended       atomic.Bool
}

type jobState uint8

const (
	jobIdle      jobState = iota
	jobRequested          // It starts at the end of the turn, when its frame has left the loop's buffer.
	jobStarted
)

func (j *job) request(work func(), workOnFrame func([]byte)) {
	if j.state != jobIdle {
		panic("a connection asked for a worker twice in one call")
	}
	j.state, j.work, j.workOnFrame = jobRequested, work, workOnFrame
}

func (j *job) start(frame []byte) {
	if j.launch == nil {
		j.launch = func() { j.workers.run(j) }
	}
	j.state, j.frame = jobStarted, frame
	j.workers.submit(j)
}

func (j *job) do() {
	if j.work != nil {
		j.work()
	} else {
		j.workOnFrame(j.frame)
	}
}

// collect makes the job idle if it has ended. It reports false if the job panicked.
func (j *job) collect() bool {
	if j.state != jobStarted || !j.ended.Swap(false) {
		return true
	}
	j.reset()
	return !j.panicked
}

// cancel makes the job idle unless a worker has taken it.
func (j *job) cancel() {
	if j.state == jobRequested || j.state == jobStarted && j.workers.withdraw(j) {
		j.reset()
	}
}

func (j *job) reset() { j.state, j.work, j.workOnFrame, j.frame = jobIdle, nil, nil, nil }

// workers runs a bounded number of jobs at once, in order of arrival, and keeps no goroutine when there are none. A
// connection has one job here at most, and one address may fill only three quarters of the places, so neither a client
// nor a host can keep the others waiting with slow jobs.
type workers struct {
	limit      int
	goroutines sync.WaitGroup

	mu        sync.Mutex
	running   int
	byAddress tally
	waiting   []*job // Invariant: none of them has a place.
}

func (w *workers) submit(j *job) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.hasPlace(j) {
		w.waiting = append(w.waiting, j)
		return
	}
	w.count(j, 1)
	w.goroutines.Add(1)
	go j.launch()
}

func (w *workers) withdraw(j *job) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.remove(slices.Index(w.waiting, j)) != nil
}

func (w *workers) run(j *job) {
	defer w.goroutines.Done()
	for ; j != nil; j = w.succeed(j) {
		j.panicked = !j.conn.survive(j.do)
		j.ended.Store(true)
		j.conn.Wake()
	}
}

// succeed gives up the place of a job that has ended, and returns the job that takes it, if any.
func (w *workers) succeed(ended *job) *job {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.count(ended, -1)
	next := w.remove(slices.IndexFunc(w.waiting, w.hasPlace))
	if next != nil {
		w.count(next, 1)
	}
	return next
}

func (w *workers) hasPlace(j *job) bool {
	return w.running < w.limit && w.byAddress[j.conn.remote.Addr()] < w.limit-w.limit/4
}

func (w *workers) count(j *job, n int) {
	w.running += n
	w.byAddress.add(j.conn.remote.Addr(), n)
}

// remove takes out the waiting job at index i, or returns nil if i is negative.
func (w *workers) remove(i int) *job {
	if i < 0 {
		return nil
	}
	j := w.waiting[i]
	w.waiting = slices.Delete(w.waiting, i, i+1)
	return j
}

func (w *workers) wait() { w.goroutines.Wait() }
