package loop

import (
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"
	"time"
)

const brief = 40 * time.Millisecond

func TestASilentNewcomerIsClosed(t *testing.T) {
	f := serve(t, Options{HandshakeTimeout: brief}, echo)
	f.dial().expectClosed()
	f.awaitLog("sent no request")
	f.dial().sendRaw(declare(10)).expectClosed()
}

func TestAnIdleConnectionIsClosedDespiteWakeUps(t *testing.T) {
	var conn atomic.Pointer[Conn]
	f := serve(t, Options{IdleTimeout: brief}, func(f *fixture, c *Conn, frame []byte) Outcome {
		conn.Store(c)
		return f.answer(c, frame)
	})
	c := f.dial().ping()
	eventually(t, "the connection to close", func() bool {
		conn.Load().Wake()
		return f.connections() == 0
	})
	c.expectClosed()
	f.awaitLog("idle")
}

func TestADripperIsClosed(t *testing.T) {
	f := serve(t, Options{FrameTimeout: brief}, echo)
	c := f.dial().ping().sendRaw(declare(1 << 20))
	eventually(t, "the connection to close", func() bool {
		_, err := c.Write([]byte{0})
		return err != nil
	})
	f.awaitLog("unfinished")
}

func TestAStalledReaderIsClosedAndItsSpanReleased(t *testing.T) {
	corpus := newCorpus(t, 1<<20)
	for _, cached := range []int{0, 1 << 20} {
		f := serve(t, Options{WriteTimeout: brief, SendBufferBytes: narrowBytes}, func(f *fixture, c *Conn, _ []byte) Outcome {
			return f.answerWithSpan(c, &testSpan{corpus: corpus, end: 1 << 20, cached: cached, partSize: 4096})
		})
		f.dialNarrow().send("")
		f.awaitLog("read nothing")
		f.awaitBaseline()
	}
}

// The client is parked for many timeouts, with half of its next frame sent.
func TestOurOwnDelayDoesNotCountAgainstAPeer(t *testing.T) {
	var offered atomic.Bool
	f := serve(t, Options{IdleTimeout: brief, FrameTimeout: brief, WriteTimeout: brief},
		func(f *fixture, c *Conn, frame []byte) Outcome {
			if string(frame) == "later" && !offered.Swap(true) {
				c.Alarm(c.Now().Add(5 * brief))
				return Later
			}
			if string(frame) != "hold" && string(frame) != "next" {
				return f.answer(c, frame)
			}
			at := c.Now().Add(5 * brief)
			f.queue(c, func(*Output) Status {
				c.Alarm(at)
				return doneIf(!c.Now().Before(at))
			})
			f.answer(c, frame)
			return map[string]Outcome{"hold": Hold, "next": Next}[string(frame)]
		})
	ping := framed([]byte("ping"))
	held := f.dial().sendRaw(append(framed([]byte("hold")), ping[:6]...))
	eventually(t, "the request to park", func() bool { return f.replies.Load() > 0 })
	held.sendRaw(ping[6:])
	parked, deferred := f.dial().send("next"), f.dial().send("later")
	held.expect("hold", "ping")
	parked.expect("next")
	deferred.expect("later")
}

func TestAPeerThatLeavesFreesItsParkedRequest(t *testing.T) {
	f := serve(t, Options{}, func(f *fixture, c *Conn, _ []byte) Outcome {
		c.Alarm(c.Now().Add(time.Hour))
		return f.park(c)
	})
	for _, linger := range []int{-1, 0} {
		c := f.dial().send("park")
		eventually(t, "the request to park", func() bool { return f.replies.Load() == 1 })
		c.send("unread")
		must(t, c.SetLinger(linger))
		must(t, c.Close())
		f.awaitBaseline()
	}
}

func TestFramesFromAPeerThatLeftAreHandled(t *testing.T) {
	const frames = 3000
	var handled atomic.Int64
	left := make(chan struct{})
	f := serve(t, Options{}, func(f *fixture, c *Conn, frame []byte) Outcome {
		<-left
		switch n := handled.Load(); {
		case n%100 == 1 && frame[0] != '!':
			c.Offload(func(frame []byte) { frame[0] = '!' })
			return Later
		case string(frame[1:]) != strconv.Itoa(int(n)):
			t.Errorf("frame %d is %q", n, frame)
		}
		switch n := handled.Add(1); {
		case n > frames/2 && n%100 == 50:
			return f.park(c)
		case n%100 == 70:
			return f.answer(c, frame) // Writing to the closed socket fails.
		}
		return Next
	})
	var bodies []string
	for i := range frames {
		bodies = append(bodies, "#"+strconv.Itoa(i))
	}
	must(t, f.dial().send(bodies...).sendRaw(declare(5)).Close())
	close(left)
	eventually(t, "every frame", func() bool { return handled.Load() == frames })
}

func TestAHalfClosedPeerGetsTheRepliesThatAreReady(t *testing.T) {
	left := make(chan struct{})
	f := serve(t, Options{}, func(f *fixture, c *Conn, frame []byte) Outcome {
		if <-left; string(frame) == "park" {
			return f.park(c)
		}
		return f.answer(c, frame)
	})
	c := f.dial().send("a", "b", "park", "out of order")
	must(t, c.CloseWrite())
	close(left)
	c.expect("a", "b").expectClosed()
}

func TestAFrameLeftBehindIsNotKeptForever(t *testing.T) {
	f := serve(t, Options{FrameTimeout: brief}, func(*fixture, *Conn, []byte) Outcome { return Later })
	must(t, f.dial().send("never taken").Close())
	f.awaitLog("it has gone")
}

func TestAlarmsAgreeWithAScan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var h alarms
	conns, due := make([]Conn, 20), map[*Conn]instant{}
	for now := range instant(20_000) {
		c := &conns[random.IntN(len(conns))]
		if c.alarm.conn = c; random.IntN(10) == 0 {
			h.cancel(&c.alarm)
			delete(due, c)
		} else {
			due[c] = now + instant(random.IntN(60))
			h.set(&c.alarm, due[c])
		}
		for h.next() <= now {
			if c := h.pop(now); c != nil {
				if at, ok := due[c]; !ok || at != now {
					t.Fatalf("at %d an alarm rang that was set (%t) for %d", now, ok, at)
				}
				delete(due, c)
			}
		}
		for _, at := range due {
			if at <= now {
				t.Fatalf("the alarm for %d did not ring", at)
			}
		}
	}
}
