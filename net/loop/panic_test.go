package loop

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// panicking panics with value at the place that the frame names.
func panicking(value any) func(*fixture, *Conn, []byte) Outcome {
	return func(f *fixture, c *Conn, frame []byte) Outcome {
		switch string(frame) {
		case "handle":
			f.park(c)
			panic(value)
		case "offload":
			c.Offload(func([]byte) { panic(value) })
			return Later
		case "poll":
			f.queue(c, func(out *Output) Status {
				out.B = append(out.B, "half a reply"...)
				panic(value)
			})
		case "go":
			f.queue(c, func(*Output) Status {
				c.Go(func() { panic(value) })
				return Waiting
			})
		case "span":
			f.queue(c, func(out *Output) Status {
				out.Splice(brokenSpan{value: value})
				return Done
			})
		case "release":
			c.Queue(brokenReply{value})
			c.Queue(brokenReply{value})
		}
		return f.answer(c, frame)
	}
}

type brokenReply struct{ value any }

func (brokenReply) Poll(*Output) Status { return Done }
func (r brokenReply) Release()          { panic(r.value) }

type brokenSpan struct {
	Span
	value any
}

func (brokenSpan) Len() int                           { return 1 }
func (s brokenSpan) Borrow([][]byte) ([][]byte, bool) { panic(s.value) }

func TestAPanicClosesOnlyItsConnection(t *testing.T) {
	f := serve(t, Options{}, panicking("a bug"))
	bystander, began := f.dial(), time.Now()
	for range 5 {
		for _, place := range []string{"handle", "offload", "poll", "go", "span", "release"} {
			f.dial().send(place, "after").expectClosed()
			bystander.ping()
		}
	}
	log := f.log.String()
	if n := strings.Count(log, "a bug"); n == 0 || n > 1+int(time.Since(began)/logInterval) {
		t.Errorf("the panics were logged %d times", n)
	}
	if !strings.Contains(log, "panic_test.go") {
		t.Errorf("the log does not say where the panic was: %s", log)
	}
}

func TestAPanicInAcceptClosesOnlyItsConnection(t *testing.T) {
	f := serve(t, Options{}, echo)
	bystander := f.dial()
	var err error
	f.address, err = f.Listen("127.0.0.1:0", func(*Conn) Handler { panic("a bug") })
	must(t, err)
	f.dial().expectClosed()
	bystander.ping()
}

type brokenInvariant string

func (brokenInvariant) Fatal() {}

const childVariable = "LOOP_TEST_CHILD"

// runChild runs the current test again in a process of its own, where childVariable holds role.
func runChild(t *testing.T, role string) (string, error) {
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), childVariable+"="+role, "GORACE=atexit_sleep_ms=0")
	output, err := child.CombinedOutput()
	return string(output), err
}

func TestAFatalPanicEndsTheProcess(t *testing.T) {
	if place := os.Getenv(childVariable); place != "" {
		serve(t, Options{}, panicking(brokenInvariant("offsets out of order"))).dial().send(place).expectClosed()
		return
	}
	for _, place := range []string{"handle", "offload"} {
		if output, err := runChild(t, place); err == nil || !strings.Contains(output, "offsets out of order") {
			t.Errorf("a fatal panic in %s gave %v and this output:\n%s", place, err, output)
		}
	}
}
