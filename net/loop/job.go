package loop

import "sync/atomic"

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
