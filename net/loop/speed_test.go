package loop

import (
	"encoding/binary"
	"io"
	"slices"
	"sync"
	"testing"
	"time"
)

// A steadyHandler answers each frame with a span, as a broker would: after setting an alarm, and being woken from
// another goroutine or by a worker. It allocates nothing itself.
type steadyHandler struct {
	conn   *Conn
	wakes  chan<- *Conn // If nil, replies are done at once.
	worked bool
	work   func()
	unsent int
}

var steadyBody = []byte("done")

const steadyReplyBytes = prefixBytes + 4

func (h *steadyHandler) Admit([]byte, int) error { return nil }
func (h *steadyHandler) Closed()                 {}
func (h *steadyHandler) Release()                {}

func (h *steadyHandler) Handle([]byte) Outcome {
	h.conn.Queue(h)
	h.conn.Alarm(h.conn.Now().Add(time.Minute))
	if h.wakes == nil {
		return Next
	}
	h.wakes <- h.conn
	return Hold
}

func (h *steadyHandler) Poll(out *Output) Status {
	if h.wakes != nil && !h.worked {
		h.conn.Go(h.work)
		return Waiting
	}
	out.B = binary.BigEndian.AppendUint32(out.B, uint32(len(steadyBody)))
	if h.wakes == nil {
		out.B = append(out.B, steadyBody...)
		return Done
	}
	h.worked, h.unsent = false, len(steadyBody)
	out.Splice(h)
	return Done
}

func (h *steadyHandler) Len() int                               { return h.unsent }
func (h *steadyHandler) Borrow(iov [][]byte) ([][]byte, bool)   { return append(iov, steadyBody), true }
func (h *steadyHandler) Advance(n int)                          { h.unsent -= n }
func (h *steadyHandler) SendFile(int, int, func()) (int, error) { return 0, io.ErrUnexpectedEOF }

func serveSteadily(t testing.TB, wakes chan<- *Conn) *fixture {
	f := serve(t, Options{}, echo)
	var err error
	f.address, err = f.Listen("127.0.0.1:0", func(c *Conn) Handler {
		h := &steadyHandler{conn: c, wakes: wakes}
		h.work = func() { h.worked = true }
		return h
	})
	must(t, err)
	return f
}

func TestSteadyTrafficAllocatesNothing(t *testing.T) {
	wakes := make(chan *Conn, 1)
	t.Cleanup(func() { close(wakes) }) // After the server has closed.
	go func() {
		for c := range wakes {
			c.Wake()
		}
	}()
	c := serveSteadily(t, wakes).dial()
	requests := slices.Concat(framed(noise(1, 100)), framed(noise(2, 300<<10)), framed(noise(3, 10<<10)))
	replies := make([]byte, 3*steadyReplyBytes)
	allocations := testing.AllocsPerRun(200, func() {
		c.sendRaw(requests)
		_, err := io.ReadFull(c, replies)
		must(t, err)
	})
	if allocations > 0 {
		t.Fatalf("%v allocations for three requests", allocations)
	}
}

func BenchmarkTinyPipelinedRequests(b *testing.B) { benchmark(b, 32, 5, 200) }
func BenchmarkMegabyteFrames(b *testing.B)        { benchmark(b, 4, 2, 1<<20) }

func benchmark(b *testing.B, clients, depth, size int) {
	poisoning = false
	b.Cleanup(func() { poisoning = true })
	f := serveSteadily(b, nil)
	requests := slices.Repeat(framed(noise(1, size)), depth)
	b.SetBytes(int64(size))
	b.ReportAllocs()
	b.ResetTimer()
	var all sync.WaitGroup
	for range clients {
		c, replies := f.dial(), make([]byte, depth*steadyReplyBytes)
		all.Go(func() {
			for range b.N / clients / depth {
				_, err := c.Write(requests)
				if err == nil {
					_, err = io.ReadFull(c, replies)
				}
				if err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	all.Wait()
}
