package loop

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A mixed request is: its kind, a mark that the handler sets in place, its number on the connection, and random bytes.
const (
	mixedEcho = iota
	mixedSilent
	mixedWoken
	mixedAlarmed
	mixedLater
	mixedOffloaded
	mixedWorker
	mixedSpans
	mixedKinds

	mixedHeader = 6
)

// mixedServer answers in every way that the package offers, and checks that frames come once each and in order.
type mixedServer struct {
	corpus *corpus
	next   sync.Map // From *Conn to *uint32.
}

func (m *mixedServer) handle(f *fixture, c *Conn, frame []byte) Outcome {
	counter, _ := m.next.LoadOrStore(c, new(uint32))
	next := counter.(*uint32)
	if got := binary.BigEndian.Uint32(frame[2:]); got != *next {
		f.t.Errorf("got frame %d, want %d", got, *next)
		return Close
	}
	switch kind, marked := frame[0], frame[1] == 1; {
	case kind == mixedLater && !marked:
		frame[1] = 1
		go c.Wake()
		return Later
	case kind == mixedOffloaded && !marked:
		c.Offload(func(frame []byte) {
			frame[1] = 1
			slices.Reverse(frame[mixedHeader:])
		})
		return Later
	}
	*next++
	return m.reply(f, c, frame[0], frame[mixedHeader:])
}

func (m *mixedServer) reply(f *fixture, c *Conn, kind byte, body []byte) Outcome {
	var ready atomic.Bool
	response := framed(body)
	whenReady := func(wait func()) {
		f.queue(c, func(out *Output) Status {
			if !ready.Load() {
				wait()
				return Waiting
			}
			out.B = append(out.B, response...)
			return Done
		})
	}
	switch kind {
	case mixedSilent:
	case mixedWoken:
		whenReady(func() {})
		go func() { ready.Store(true); c.Wake() }()
	case mixedAlarmed:
		whenReady(func() { ready.Store(true); c.Alarm(c.Now().Add(100 * time.Microsecond)) })
		return Hold
	case mixedWorker:
		whenReady(func() { c.Go(func() { ready.Store(true) }) })
	case mixedSpans:
		m.replyWithSpans(f, c, body)
	default:
		f.answer(c, body)
	}
	return Next
}

// plan derives from a request the spans of its reply, and the reply's bytes, in which a marker follows some spans.
func (m *mixedServer) plan(body []byte) (spans []*testSpan, want []byte) {
	random := rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE(body)), 0))
	for i := range 1 + random.IntN(4) {
		at, size := random.IntN(1000), random.IntN(1<<random.IntN(17))
		spans = append(spans, &testSpan{
			corpus: m.corpus, at: at, end: at + size, cold: random.IntN(2) == 0,
			cached: []int{0, size / 2, size}[random.IntN(3)], partSize: 1 + random.IntN(1<<random.IntN(14)),
		})
		want = append(append(want, m.corpus.bytes[at:at+size]...), marker(i)...)
	}
	return spans, want
}

func marker(i int) string { return "<>"[:2*(i%2)] }

func (m *mixedServer) replyWithSpans(f *fixture, c *Conn, body []byte) {
	spans, want := m.plan(body)
	owner := f.queue(c, func(out *Output) Status {
		out.B = append(out.B, declare(len(want))...)
		for i, span := range spans {
			out.Splice(span)
			out.B = append(out.B, marker(i)...)
		}
		return Done
	})
	for _, span := range spans {
		span.owner = owner
	}
}

// script returns a stream of requests and the replies that it should get.
func (m *mixedServer) script(random *rand.Rand, requests int) (stream []byte, replies [][]byte) {
	for i := range requests {
		at := random.IntN(1000)
		body := slices.Clone(m.corpus.bytes[at:][:random.IntN(1<<random.IntN(19))])
		kind := byte(random.IntN(mixedKinds))
		stream = append(stream, framed(append(binary.BigEndian.AppendUint32([]byte{kind, 0}, uint32(i)), body...))...)
		switch kind {
		case mixedSilent:
			continue
		case mixedOffloaded:
			slices.Reverse(body)
		case mixedSpans:
			_, body = m.plan(body)
		}
		replies = append(replies, body)
	}
	return stream, replies
}

// converse sends a script in random pieces and checks its replies, or only the first few if it is to walk away.
func (m *mixedServer) converse(c *client, seed uint64, requests int, walkAway bool) error {
	random := rand.New(rand.NewPCG(seed, 0))
	stream, replies := m.script(random, requests)
	if walkAway {
		replies = replies[:len(replies)/2]
	}
	var writer sync.WaitGroup
	defer writer.Wait()
	defer c.Close()
	writer.Go(func() {
		for len(stream) > 0 {
			n := min(len(stream), 1+random.IntN(1<<random.IntN(18)))
			if _, err := c.Write(stream[:n]); err != nil {
				return
			}
			stream = stream[n:]
		}
	})
	for i, want := range replies {
		got, err := c.receive()
		if err != nil {
			return fmt.Errorf("seed %d: reply %d: %w", seed, i, err)
		}
		if !bytes.Equal(got, want) {
			return fmt.Errorf("seed %d: reply %d has %d bytes and differs from the %d wanted", seed, i, len(got), len(want))
		}
	}
	return nil
}

func TestMixedPipelinesKeepTheirOrder(t *testing.T) {
	for name, options := range map[string]Options{
		"roomy":        {Loops: 2},
		"tiny sockets": {Loops: 2, SendBufferBytes: narrowBytes, ReceiveBufferBytes: narrowBytes},
		"tiny budget":  {Loops: 2, MemoryBytes: 100 << 10},
	} {
		t.Run(name, func(t *testing.T) {
			m := &mixedServer{corpus: newCorpus(t, 1<<20)}
			options.FrameTimeout, options.WriteTimeout = time.Hour, time.Hour
			f := serve(t, options, m.handle)
			dial := f.dial
			if options.SendBufferBytes == narrowBytes {
				dial = f.dialNarrow
			}
			clients, requests := 4, 200
			if options.MemoryBytes > 0 {
				clients, requests = 2, 400 // One to a loop, so that neither is shed for the other's reply.
			}
			var all sync.WaitGroup
			for seed := range uint64(clients) {
				c := dial()
				all.Go(func() {
					if err := m.converse(c, seed, requests, false); err != nil {
						t.Error(err)
					}
				})
			}
			all.Wait()
		})
	}
}

// Descriptors and buffers change hands all the time here, while workers and wake-ups for their last owners are pending.
func TestChurnNeverMixesClients(t *testing.T) {
	m := &mixedServer{corpus: newCorpus(t, 1<<20)}
	f := serve(t, Options{Loops: 2}, m.handle)
	var all sync.WaitGroup
	places := make(chan struct{}, 8)
	for seed := range uint64(400) {
		places <- struct{}{}
		c := f.dial()
		if seed%4 == 0 {
			must(t, c.SetLinger(0))
		}
		all.Go(func() {
			if err := m.converse(c, seed, 6, seed%2 == 0); err != nil {
				t.Error(err)
			}
			<-places
		})
	}
	all.Wait()
}

func TestAFrameKeptPastItsCallIsPoisoned(t *testing.T) {
	var kept []byte
	f := serve(t, Options{}, func(f *fixture, c *Conn, frame []byte) Outcome {
		defer func() { kept = frame }()
		return f.answer(c, kept)
	})
	f.dial().send("secret", "next").expect("", "\xDB\xDB\xDB\xDB\xDB\xDB")
}

// The poller's batch holds a hang-up for a socket that is closed earlier in the batch, and whose descriptor goes to a
// new client before the hang-up is reached.
func TestAStaleEventMissesTheDescriptorsNextOwner(t *testing.T) {
	stalled, proceed := make(chan struct{}), make(chan struct{})
	victims := make(chan *Conn, 1)
	f := serve(t, Options{}, func(f *fixture, c *Conn, frame []byte) Outcome {
		switch string(frame) {
		case "doomed":
			victims <- c
		case "stall":
			stalled <- struct{}{}
			<-proceed
		case "drop":
			(<-victims).drop(errHoarding)
			stalled <- struct{}{}
			<-proceed
		case "wait":
			at := c.Now().Add(10 * time.Millisecond)
			c.Alarm(at)
			f.queue(c, func(*Output) Status { return doneIf(!c.Now().Before(at)) })
		}
		return f.answer(c, frame)
	})
	doomed, staller, dropper := f.dial().send("doomed").expect("doomed"), f.dial().ping(), f.dial().ping()
	newcomer, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0) // Made now, so as not to take the freed descriptor.
	must(t, err)
	file := os.NewFile(uintptr(newcomer), "newcomer")
	defer file.Close()

	staller.send("stall")
	<-stalled
	dropper.send("drop")
	must(t, doomed.CloseWrite())
	proceed <- struct{}{}
	<-stalled
	must(t, unix.Connect(newcomer, &unix.SockaddrInet4{Addr: f.address.Addr().As4(), Port: int(f.address.Port())}))
	eventually(t, "the newcomer to be accepted", func() bool {
		top := f.loops[0].inbox.top.Load()
		return top != nil && top.remote.String() != doomed.LocalAddr().String()
	})
	proceed <- struct{}{}

	conn, err := net.FileConn(file)
	must(t, err)
	f.adopt(conn).send("wait").expect("wait")
}

func TestRepliesBeforeAClosingOneAreSent(t *testing.T) {
	f := serve(t, Options{}, func(f *fixture, c *Conn, frame []byte) Outcome {
		switch string(frame) {
		case "close":
			return Close
		case "fail":
			f.queue(c, func(out *Output) Status {
				out.B = append(out.B, "half a reply"...)
				return Failed
			})
			return Next
		}
		return f.answer(c, frame)
	})
	f.dial().send("a", "b", "close", "c").expect("a", "b").expectClosed()
	f.dial().send("a", "b", "fail", "c").expect("a", "b").expectClosed()
}

func TestASpanThatFailsMidFrameCloses(t *testing.T) {
	corpus := newCorpus(t, 100)
	f := serve(t, Options{}, func(f *fixture, c *Conn, frame []byte) Outcome {
		if string(frame) == "span" {
			return f.answerWithSpan(c, &testSpan{corpus: corpus, end: 100, cached: 10, partSize: 10, fail: unix.EIO})
		}
		return f.answer(c, frame)
	})
	c := f.dial().send("span", "after")
	if body, err := c.receive(); err == nil || !bytes.Equal(body, append(corpus.bytes[:10:10], make([]byte, 90)...)) {
		t.Fatalf("got %q and %v, want ten bytes and then the end of the stream", body, err)
	}
	f.awaitLog("a reply broke off")
}

func TestHoldAndLaterWaitForTheQueue(t *testing.T) {
	var ready atomic.Bool
	var offers atomic.Int64
	conns := make(chan *Conn, 2)
	f := serve(t, Options{}, func(f *fixture, c *Conn, frame []byte) Outcome {
		switch string(frame) {
		case "hold", "next":
			conns <- c
			f.queue(c, func(*Output) Status { return doneIf(ready.Load()) })
			return map[string]Outcome{"hold": Hold, "next": Next}[string(frame)]
		case "behind":
			if offers.Add(1); c.Queued() > 0 {
				return Later
			}
		}
		return f.answer(c, frame)
	})
	held, deferred := f.dial().send("hold", "behind"), f.dial().send("next", "behind")
	first, second := <-conns, <-conns
	held.send("more")
	deferred.send("more")
	settle(f.dial())
	if n := offers.Load(); n != 1 {
		t.Fatalf("frames behind a waiting reply were offered %d times, want once", n)
	}
	ready.Store(true)
	first.Wake()
	second.Wake()
	held.expect("behind", "more")
	deferred.expect("behind", "more")
}
