package loop

import (
	"hash/crc32"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func checksum(b []byte) string { return strconv.Itoa(int(crc32.ChecksumIEEE(b))) }

// summarize answers a long frame with its checksum, and echoes a short one.
func summarize(f *fixture, c *Conn, frame []byte) Outcome {
	if len(frame) > 100 {
		frame = []byte(checksum(frame))
	}
	return f.answer(c, frame)
}

func TestBadSizesAndRefusedHeadsClose(t *testing.T) {
	f := serve(t, Options{MaxFrameBytes: 1000}, echo)
	for _, bad := range [][]byte{declare(-1), declare(1001), declare(1<<31 - 1), append(declare(9), forbidden...)} {
		f.dial().sendRaw(append(framed([]byte("before")), bad...)).expect("before").expectClosed()
	}
	f.awaitLog("socket.request.max.bytes")
	largest := strings.Repeat("x", 1000)
	f.dial().send(largest, "").expect(largest, "")
}

func TestAFrameIsAdmittedOnce(t *testing.T) {
	f := serve(t, Options{}, echo)
	c, other := f.dial(), f.dial()
	for _, b := range framed([]byte("one byte at a time")) {
		c.sendRaw([]byte{b})
		other.ping()
	}
	c.expect("one byte at a time")
	if n := f.admitted.Load(); n != 1 {
		t.Fatalf("Admit was called %d times", n)
	}
}

func TestBuffersGrowWithBytesReceived(t *testing.T) {
	f := serve(t, Options{MemoryBytes: 1 << 30}, summarize)
	body := noise(1, 20<<20)
	c, other := f.dial().sendRaw(declare(len(body))), f.dial()
	sent := 0
	for _, upTo := range []int{10, 20, 100 << 10, 1 << 20} {
		c.sendRaw(body[sent:upTo])
		sent = upTo
		settle(other)
		if used := f.memory.used.Load(); used == 0 || used > int64(max(firstStepBytes, 2*growthFactor*sent)) {
			t.Fatalf("%d bytes are held for %d received", used, sent)
		}
	}
	c.sendRaw(body[sent:]).expect(checksum(body))
	if used := f.memory.used.Load(); used != 0 {
		t.Fatalf("idle connections hold %d bytes", used)
	}
}

// Each of these frames is larger than the whole budget, and all have begun before any can end.
func TestFramesThatHaveBegunFinishOverBudget(t *testing.T) {
	const clients, budget, frameBytes = 12, 512 << 10, 1<<20 - prefixBytes
	var peak atomic.Int64
	f := serve(t, Options{Loops: 2, MemoryBytes: budget, FrameTimeout: time.Hour, HandshakeTimeout: time.Hour},
		func(f *fixture, c *Conn, frame []byte) Outcome {
			if used := f.memory.used.Load(); used > peak.Load() {
				peak.Store(used)
			}
			return summarize(f, c, frame)
		})
	body := noise(1, frameBytes)
	stream := framed(body)
	for range clients {
		f.dial().sendRaw(stream[:20<<10])
	}
	eventually(t, "every frame to begin", func() bool { return f.admitted.Load() == clients })
	var writers sync.WaitGroup
	defer writers.Wait()
	for _, c := range f.clients {
		writers.Go(func() { _, _ = c.Write(stream[20<<10:]) })
	}
	for _, c := range f.clients {
		c.expect(checksum(body))
	}
	// The frame in front may be moving from one buffer to the next.
	if limit := int64(budget + frameBytes*3/2 + clients*2*smallBytes); peak.Load() > limit {
		t.Fatalf("%d bytes were held, want at most %d", peak.Load(), limit)
	}
}

// hoard has a client overdraw the budget and go silent, and others wait behind it.
func (f *fixture) hoard(others int) {
	f.dial().sendRaw(append(declare(1<<20), make([]byte, f.memory.limit+1)...))
	eventually(f.t, "the budget to run out", f.memory.anyInLine.Load)
	for range others {
		f.dial().sendRaw(append(declare(1<<20), make([]byte, 40<<10)...))
	}
}

func TestSmallRequestsPassWhileMemoryIsShort(t *testing.T) {
	f := serve(t, Options{MemoryBytes: 256 << 10, FrameTimeout: time.Hour, HandshakeTimeout: time.Hour}, summarize)
	f.hoard(8)
	c, body := f.dial(), noise(1, smallBytes-prefixBytes)
	settle(c)
	c.send(string(body), string(body)).expect(checksum(body), checksum(body))
}

func TestHoardersMakeWayForLargeRequests(t *testing.T) {
	const timeout = pressureDivisor * 300 * time.Millisecond
	f := serve(t, Options{MemoryBytes: 256 << 10, FrameTimeout: timeout}, summarize)
	f.hoard(0)
	body := noise(1, 100<<10)
	f.dial().send(string(body)).expect(checksum(body))
	f.awaitLog("unfinished for 300ms")
}

func TestRepliesInFlightAreBounded(t *testing.T) {
	f := serve(t, Options{}, func(f *fixture, c *Conn, frame []byte) Outcome {
		if string(frame) == "ping" {
			return f.answer(c, frame)
		}
		f.park(c)
		return Next
	})
	f.dial().send(make([]string, 3*maxQueuedReplies)...)
	eventually(t, "the queue to fill", func() bool { return f.replies.Load() >= maxQueuedReplies })
	settle(f.dial())
	if n := f.replies.Load(); n != maxQueuedReplies {
		t.Fatalf("%d replies are queued, want %d", n, maxQueuedReplies)
	}
}

// inflate answers an empty frame with body.
func inflate(body []byte, made *atomic.Int64) func(*fixture, *Conn, []byte) Outcome {
	response := framed(body)
	return func(f *fixture, c *Conn, frame []byte) Outcome {
		if len(frame) > 0 {
			return f.answer(c, frame)
		}
		f.queue(c, func(out *Output) Status {
			out.B = append(out.B, response...)
			made.Add(1)
			return Done
		})
		return Next
	}
}

func TestAPipelineThatIsNotReadStaysSmall(t *testing.T) {
	const requests = 300
	var made atomic.Int64
	body := noise(1, 20<<10)
	f := serve(t, Options{SendBufferBytes: narrowBytes}, inflate(body, &made))
	c := f.dialNarrow().send(make([]string, requests)...)
	eventually(t, "the first replies", func() bool { return made.Load() > 0 })
	settle(f.dial())
	if used := f.memory.used.Load(); used < batchBytes || used > 3*batchBytes {
		t.Fatalf("%d bytes are counted after %d replies", used, made.Load())
	}
	for range requests {
		c.expect(string(body))
	}
}

func TestUnreadRepliesAreShedOldestFirst(t *testing.T) {
	const budget = 2 << 20
	var made atomic.Int64
	body := noise(1, 500<<10)
	f := serve(t, Options{MemoryBytes: budget, SendBufferBytes: narrowBytes, WriteTimeout: time.Hour}, inflate(body, &made))
	other := f.dial()
	var last *client
	for i := range int64(20) {
		last = f.dialNarrow().send("")
		eventually(t, "the reply", func() bool { return made.Load() > i })
		other.ping()
		if used := f.memory.used.Load(); used > budget {
			t.Fatalf("%d bytes are held for %d clients that do not read", used, i+1)
		}
	}
	last.expect(string(body))
}

func TestPoolLendsTheWarmestAndGivesBackTheIdle(t *testing.T) {
	const size = 64 << 10
	p := pool{limit: 2 * size}
	cold, warm, excess := p.get(size), p.get(size), p.get(size)
	p.put(cold)
	p.put(warm)
	p.put(excess)
	for range 3 {
		p.trim()
		if got := p.get(size); &got[0] != &warm[0] {
			t.Fatal("the pool did not lend the buffer that was used last")
		}
		p.put(warm)
	}
	if p.bytes != size {
		t.Fatalf("the pool keeps %d bytes while %d are in use", p.bytes, size)
	}
	p.trim()
	if p.trim(); p.bytes != 0 {
		t.Fatalf("an idle pool keeps %d bytes", p.bytes)
	}
}
