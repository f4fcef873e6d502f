package loop

import (
	"net/netip"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// slowServer does "frame" and "reply" on workers that wait for the gate, and "quick" on one that does not.
type slowServer struct {
	gate    chan struct{}
	started atomic.Int64
}

func (s *slowServer) work() {
	s.started.Add(1)
	<-s.gate
}

func (s *slowServer) handle(f *fixture, c *Conn, frame []byte) Outcome {
	switch string(frame) {
	case "frame":
		c.Offload(func(frame []byte) {
			s.work()
			copy(frame, strings.ToUpper(string(frame)))
		})
		return Later
	case "quick":
		c.Offload(func(frame []byte) { copy(frame, "QUICK") })
		return Later
	case "reply":
		done := false
		var r *testReply
		r = f.queue(c, func(*Output) Status {
			if done {
				return Done
			}
			c.Go(func() {
				s.work()
				done = !r.released
			})
			return Waiting
		})
	}
	return f.answer(c, frame)
}

func TestSlowJobsHoldUpNobodyElse(t *testing.T) {
	const each = 40
	s := &slowServer{gate: make(chan struct{})}
	f := serve(t, Options{}, s.handle)
	var frames, replies []*client
	for range each {
		frames = append(frames, f.dial().send("before", "frame", "after").expect("before"))
		replies = append(replies, f.dial().send("before", "reply", "after").expect("before"))
	}
	eventually(t, "the jobs to start", func() bool { return s.started.Load() == 2*each })
	f.dial().ping().send("quick").expect("QUICK")
	close(s.gate)
	for i := range each {
		frames[i].expect("FRAME", "after")
		replies[i].expect("reply", "after")
	}
}

func TestCloseWaitsForWorkers(t *testing.T) {
	s := &slowServer{gate: make(chan struct{})}
	f := serve(t, Options{}, s.handle)
	frame, reply := f.dial().send("frame"), f.dial().send("reply")
	eventually(t, "the jobs to start", func() bool { return s.started.Load() == 2 })
	closed := make(chan error)
	go func() { closed <- f.Close() }()
	frame.expectClosed()
	reply.expectClosed()
	if handlers, replies := f.handlers.Load(), f.replies.Load(); handlers != 2 || replies != 2 {
		t.Errorf("only %d handlers and %d replies are left while the workers run", handlers, replies)
	}
	close(s.gate)
	must(t, <-closed)
	if n := f.handlers.Load(); n != 0 {
		t.Fatalf("Close returned before %d handlers were told", n)
	}
}

// submit starts a job as if for a connection from the given host.
func submit(w *workers, host byte, work func()) *job {
	c := &Conn{loop: &loop{}, remote: netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, host}), 1)}
	c.woken.Store(true) // There is no loop to wake.
	j := &job{conn: c, workers: w}
	j.request(work, nil)
	j.start(nil)
	return j
}

func TestWorkersAreBoundedInAllAndByAddress(t *testing.T) {
	w, s := newWorkers(), &slowServer{gate: make(chan struct{})}
	var last *job
	for i, want := range []int64{maxWorkersPerAddress, maxWorkers} {
		for range maxWorkers {
			last = submit(w, byte(i), s.work)
		}
		eventually(t, "the workers to fill", func() bool { return s.started.Load() >= want })
		time.Sleep(10 * crowdedRetry)
		if n := s.started.Load(); n != want {
			t.Fatalf("%d jobs from %d addresses are running, want %d", n, i+1, want)
		}
	}
	last.cancel()
	close(s.gate)
	eventually(t, "the other jobs", func() bool { return s.started.Load() == 2*maxWorkers-1 })
	if w.close(); last.ended.Load() || len(w.byAddress) > 0 {
		t.Fatalf("the cancelled job ran (%t), or addresses are remembered: %v", last.ended.Load(), w.byAddress)
	}
}

func TestJobsThatComputeGetFewWorkers(t *testing.T) {
	w := newWorkers()
	jobs := int64(20 * w.few)
	var started atomic.Int64
	var stop atomic.Bool
	for range jobs {
		submit(w, 1, func() {
			for started.Add(1); !stop.Load(); {
				runtime.Gosched()
			}
		})
	}
	w.mu.Lock()
	running := w.running
	w.mu.Unlock()
	stop.Store(true)
	eventually(t, "every job", func() bool { return started.Load() == jobs })
	if w.close(); running > 5*w.few {
		t.Fatalf("%d busy jobs ran at once on %d processors", running, runtime.GOMAXPROCS(0))
	}
}

// A client with a long backlog, of requests or of bytes to receive, is interrupted for one that arrives meanwhile.
func TestTurnsAreCapped(t *testing.T) {
	corpus := newCorpus(t, 3*turnWriteBytes)
	var frames, mostFrames, mostRead, mostWritten atomic.Int64
	note := func(most *atomic.Int64, n int) { most.Store(max(most.Load(), int64(n))) }
	stalled, proceed := make(chan struct{}), make(chan struct{})
	f := serve(t, Options{}, func(f *fixture, c *Conn, frame []byte) Outcome {
		note(&mostRead, c.turn.read)
		switch string(frame) {
		case "":
			if frames.Add(1) == 1 {
				stalled <- struct{}{}
				<-proceed
			}
			return Next
		case "between":
			mostFrames.Store(frames.Load())
		case "download":
			span := &testSpan{corpus: corpus, end: len(corpus.bytes), cached: len(corpus.bytes) / 2, partSize: 1 << 20}
			span.owner = f.queue(c, func(out *Output) Status {
				out.B = append(out.B, declare(span.Len())...)
				out.Splice(watchedSpan{span, func() { note(&mostWritten, c.turn.written) }})
				return Done
			})
			return Next
		}
		return summarize(f, c, frame)
	})
	busy, other := f.dial().ping(), f.dial().ping()
	busy.send(make([]string, 20*turnFrames)...)
	<-stalled
	other.send("between")
	close(proceed)
	other.expect("between")
	busy.send("download").expect(string(corpus.bytes)).send(string(corpus.bytes)).expect(checksum(corpus.bytes))
	if n, read, written := mostFrames.Load(), mostRead.Load(), mostWritten.Load(); n > 10*turnFrames ||
		read > turnReadBytes || written > turnWriteBytes {
		t.Fatalf("one connection had %d frames, %d bytes in and %d bytes out without a break", n, read, written)
	}
}

type watchedSpan struct {
	*testSpan
	look func()
}

func (s watchedSpan) Len() int {
	s.look()
	return s.testSpan.Len()
}
