package loop

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
)

func TestMain(m *testing.M) {
	poisoning = true
	goleak.VerifyTestMain(m)
}

// giveUp ends a test that would otherwise hang.
const giveUp = 30 * time.Second

// A fixture is a server whose handlers share one function. At the end of the test it closes the clients and checks
// that everything the server counts has returned to nothing.
type fixture struct {
	*Server
	t       testing.TB
	address netip.AddrPort
	log     logBuffer
	handle  func(c *Conn, frame []byte) Outcome

	handlers, replies atomic.Int64 // Not yet closed, and not yet released.
	admitted          atomic.Int64
	clients           []*client
}

func serve(t testing.TB, options Options, handle func(f *fixture, c *Conn, frame []byte) Outcome) *fixture {
	t.Helper()
	f := &fixture{t: t}
	f.handle = func(c *Conn, frame []byte) Outcome { return handle(f, c, frame) }
	options.Logger = slog.New(slog.NewTextHandler(&f.log, nil))
	setDefault(&options.Loops, 1)
	var err error
	f.Server, err = Start(options)
	must(t, err)
	t.Cleanup(f.finish)
	f.address, err = f.Listen("127.0.0.1:0", f.accept)
	must(t, err)
	return f
}

func (f *fixture) finish() {
	for _, c := range f.clients {
		c.Close()
	}
	if f.t.Failed() {
		f.t.Log(f.log.String())
		return // A worker may be stuck, and Close with it.
	}
	f.awaitBaseline()
	must(f.t, f.Close())
	for _, l := range f.loops {
		if len(l.conns) > 0 || len(l.alarms) > 0 || l.unsentBytes != 0 {
			f.t.Errorf("a loop kept %d sockets, %d alarms and %d unsent bytes", len(l.conns), len(l.alarms), l.unsentBytes)
		}
	}
}

func (f *fixture) awaitBaseline() {
	f.t.Helper()
	eventually(f.t, "every connection to finish", func() bool { return f.connections() == 0 })
	if h, r, m := f.handlers.Load(), f.replies.Load(), f.memory.used.Load(); h != 0 || r != 0 || m != 0 {
		f.t.Fatalf("%d handlers, %d replies and %d bytes are left", h, r, m)
	}
	if f.memory.anyInLine.Load() {
		f.t.Fatal("a closed connection still waits for memory")
	}
}

func (f *fixture) connections() (n int64) {
	for _, l := range f.loops {
		n += l.population.Load()
	}
	return n
}

func (f *fixture) accept(c *Conn) Handler {
	f.handlers.Add(1)
	return &testHandler{f, c}
}

type testHandler struct {
	f *fixture
	c *Conn
}

const forbidden = "NOT THIS"

func (h *testHandler) Admit(head []byte, _ int) error {
	h.f.admitted.Add(1)
	if string(head) == forbidden {
		return errors.New("it is forbidden")
	}
	return nil
}

func (h *testHandler) Handle(frame []byte) Outcome { return h.f.handle(h.c, frame) }
func (h *testHandler) Closed()                     { h.f.handlers.Add(-1) }

type testReply struct {
	f        *fixture
	poll     func(*Output) Status
	released bool
}

func (r *testReply) Poll(out *Output) Status {
	if r.released {
		r.f.t.Error("a reply was polled after its release")
	}
	return r.poll(out)
}

func (r *testReply) Release() {
	if r.released {
		r.f.t.Error("a reply was released twice")
	}
	r.released = true
	r.f.replies.Add(-1)
}

func (f *fixture) queue(c *Conn, poll func(*Output) Status) *testReply {
	r := &testReply{f: f, poll: poll}
	f.replies.Add(1)
	c.Queue(r)
	return r
}

// answer queues a reply that is done at once. It copies body.
func (f *fixture) answer(c *Conn, body []byte) Outcome {
	response := framed(body)
	f.queue(c, func(out *Output) Status {
		out.B = append(out.B, response...)
		return Done
	})
	return Next
}

func (f *fixture) park(c *Conn) Outcome {
	f.queue(c, func(*Output) Status { return Waiting })
	return Hold
}

func doneIf(done bool) Status {
	if done {
		return Done
	}
	return Waiting
}

func echo(f *fixture, c *Conn, frame []byte) Outcome { return f.answer(c, frame) }

// A testSpan is a range of a corpus whose first cached bytes are in memory. The rest is in a file, and may be cold.
type testSpan struct {
	corpus           *corpus
	at, end          int
	cached, partSize int
	cold, lent       bool
	fail             error
	owner            *testReply
}

func (s *testSpan) Len() int { return s.end - s.at }

func (s *testSpan) check(lent bool) {
	if s.lent != lent || s.owner.released {
		s.owner.f.t.Errorf("a span was used with lent=%t and released=%t", s.lent, s.owner.released)
	}
}

func (s *testSpan) Borrow(iov [][]byte) ([][]byte, bool) {
	s.check(false)
	s.lent = true
	n := min(s.cached, s.Len())
	for at := s.at; at < s.at+n; at += s.partSize {
		iov = append(iov, s.corpus.bytes[at:min(at+s.partSize, s.at+n)])
	}
	return iov, n == s.Len()
}

func (s *testSpan) Advance(n int) {
	s.check(true)
	s.lent, s.at, s.cached = false, s.at+n, s.cached-n
}

func (s *testSpan) SendFile(socket, limit int, wake func()) (int, error) {
	s.check(false)
	if s.fail != nil {
		return 0, s.fail
	}
	if s.cold {
		s.cold = false
		go wake()
		return 0, nil
	}
	offset := int64(s.at)
	n, err := unix.Sendfile(socket, s.corpus.fd, &offset, min(limit, s.Len()))
	s.at += max(n, 0)
	return n, err
}

// A corpus is random bytes, both in memory and in a file.
type corpus struct {
	bytes []byte
	fd    int
}

func newCorpus(t testing.TB, size int) *corpus {
	data, path := noise(1, size), filepath.Join(t.TempDir(), "corpus")
	must(t, os.WriteFile(path, data, 0o600))
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	must(t, err)
	t.Cleanup(func() { _ = unix.Close(fd) })
	return &corpus{data, fd}
}

// answerWithSpan queues a reply whose body is the span.
func (f *fixture) answerWithSpan(c *Conn, span *testSpan) Outcome {
	span.owner = f.queue(c, func(out *Output) Status {
		out.B = binary.BigEndian.AppendUint32(out.B, uint32(span.Len()))
		out.Splice(span)
		return Done
	})
	return Next
}

type client struct {
	*net.TCPConn
	t testing.TB
}

func (f *fixture) dial() *client { return f.dialWith(net.Dialer{}) }

// dialNarrow connects with a window so small that the server's writes are cut short.
func (f *fixture) dialNarrow() *client {
	return f.dialWith(net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUF, narrowBytes)
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_MAXSEG, 1000)
		})
	}})
}

const narrowBytes = 4096

func (f *fixture) dialWith(dialer net.Dialer) *client {
	f.t.Helper()
	conn, err := dialer.Dial("tcp", f.address.String())
	must(f.t, err)
	return f.adopt(conn)
}

func (f *fixture) adopt(conn net.Conn) *client {
	must(f.t, conn.SetDeadline(time.Now().Add(giveUp)))
	c := &client{conn.(*net.TCPConn), f.t}
	f.clients = append(f.clients, c)
	return c
}

// send writes the frames in one call.
func (c *client) send(bodies ...string) *client {
	c.t.Helper()
	var stream []byte
	for _, body := range bodies {
		stream = append(stream, framed([]byte(body))...)
	}
	return c.sendRaw(stream)
}

func (c *client) sendRaw(b []byte) *client {
	c.t.Helper()
	_, err := c.Write(b)
	must(c.t, err)
	return c
}

func (c *client) receive() ([]byte, error) {
	var prefix [prefixBytes]byte
	if _, err := io.ReadFull(c, prefix[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(prefix[:])
	if size > 64<<20 {
		return nil, errors.New("a reply starts with garbage")
	}
	body := make([]byte, size)
	_, err := io.ReadFull(c, body)
	return body, err
}

func (c *client) expect(bodies ...string) *client {
	c.t.Helper()
	for _, want := range bodies {
		got, err := c.receive()
		if err != nil || string(got) != want {
			c.t.Fatalf("got %.40q (%d bytes, %v), want %.40q (%d bytes)", got, len(got), err, want, len(want))
		}
	}
	return c
}

func (c *client) ping() *client {
	c.t.Helper()
	return c.send("ping").expect("ping")
}

func (c *client) expectClosed() {
	c.t.Helper()
	if n, err := c.Read(make([]byte, 1)); !errors.Is(err, io.EOF) && !errors.Is(err, unix.ECONNRESET) {
		c.t.Fatalf("read %d bytes and %v from a connection that should be closed", n, err)
	}
}

func framed(body []byte) []byte { return append(declare(len(body)), body...) }

func declare(size int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(size)) }

func noise(seed byte, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	return b
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(giveUp); !happened(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// settle gives the loop of c many rounds, in which it would do whatever it was going to.
func settle(c *client) {
	for range 100 {
		c.ping()
	}
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (f *fixture) awaitLog(text string) {
	f.t.Helper()
	eventually(f.t, "the log to say "+text, func() bool { return strings.Contains(f.log.String(), text) })
}
