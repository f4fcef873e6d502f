package loop

import (
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"time"
)

const (
	maxWorkers           = 512
	maxWorkersPerAddress = maxWorkers - maxWorkers/4
	crowdedRetry         = time.Millisecond
)

// workers runs jobs on goroutines, and keeps none when there is nothing to do.
//
// Jobs that wait, for a quorum or a disk, need many workers or they would hold up everyone else's. Jobs that compute
// need few, or the loops would queue behind them for a processor. Nobody knows beforehand which kind a job is, so beyond
// the first few a job starts only while the scheduler's run queues are short.
//
// A connection has one job here at most, one address cannot take every worker, and the address with the fewest jobs
// running goes first.
type workers struct {
	few        int
	goroutines sync.WaitGroup

	mu        sync.Mutex
	running   int
	byAddress tally
	waiting   []*job
	retry     *time.Timer
	runnable  [1]metrics.Sample
}

func newWorkers() *workers {
	w := &workers{few: max(4, runtime.GOMAXPROCS(0))}
	w.runnable[0].Name = "/sched/goroutines/runnable:goroutines"
	w.retry = time.AfterFunc(time.Duration(never), func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.dispatch()
	})
	return w
}

func (w *workers) submit(j *job) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiting = append(w.waiting, j)
	w.dispatch()
}

// withdraw reports whether the job was still waiting, in which case it will not run.
func (w *workers) withdraw(j *job) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	i := slices.Index(w.waiting, j)
	if i >= 0 {
		w.waiting = slices.Delete(w.waiting, i, i+1)
	}
	return i >= 0
}

func (w *workers) run(j *job) {
	defer w.goroutines.Done()
	j.panicked = !j.conn.survive(j.do)
	j.ended.Store(true)
	j.conn.Wake()

	w.mu.Lock()
	defer w.mu.Unlock()
	w.count(j, -1)
	w.dispatch()
}

// dispatch starts as many waiting jobs as it may. The lock is held.
func (w *workers) dispatch() {
	for w.running < maxWorkers {
		i := w.mostDeserving()
		if i < 0 {
			return
		}
		if w.running >= w.few && w.crowded() {
			w.retry.Reset(crowdedRetry)
			return
		}
		j := w.waiting[i]
		w.waiting = slices.Delete(w.waiting, i, i+1)
		w.count(j, 1)
		w.goroutines.Add(1)
		go j.launch()
	}
}

// mostDeserving returns the index of the next job to start, or -1.
func (w *workers) mostDeserving() int {
	best, fewest := -1, maxWorkersPerAddress
	for i := 0; i < len(w.waiting) && fewest > 0; i++ {
		if n := w.byAddress[w.waiting[i].conn.remote.Addr()]; n < fewest {
			best, fewest = i, n
		}
	}
	return best
}

func (w *workers) crowded() bool {
	metrics.Read(w.runnable[:])
	return w.runnable[0].Value.Uint64() >= uint64(w.few)
}

func (w *workers) count(j *job, n int) {
	w.running += n
	w.byAddress.add(j.conn.remote.Addr(), n)
}

// close waits for the running jobs. None may be waiting.
func (w *workers) close() {
	w.goroutines.Wait()
	w.retry.Stop()
}
