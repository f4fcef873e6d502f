package loop

import (
	"context"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"github.com/panjf2000/gnet/v2/pkg/logging"
)

const logInterval = time.Second

// A throttledLog writes one record per logInterval at most, for events that a peer can cause at will.
type throttledLog struct {
	logger *slog.Logger

	mu      sync.Mutex
	next    time.Time
	omitted int
}

func (t *throttledLog) log(level slog.Level, message string, args ...any) {
	if omitted, ok := t.allow(); ok {
		if omitted > 0 {
			args = append(args, "omitted", omitted)
		}
		t.logger.Log(context.Background(), level, message, args...)
	}
}

func (t *throttledLog) allow() (omitted int, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if now.Before(t.next) {
		t.omitted++
		return 0, false
	}
	omitted, t.omitted, t.next = t.omitted, 0, now.Add(logInterval)
	return omitted, true
}

// survive runs code of the handler's and reports whether it returned without a panic. Any goroutine may call it.
func (c *Conn) survive(f func()) (ok bool) {
	defer func() {
		cause := recover()
		if _, fatal := cause.(interface{ Fatal() }); fatal {
			panic(cause)
		}
		if cause != nil {
			c.loop.server.panics.log(slog.LevelError, "closed a connection after a panic; please report this bug",
				"client", c.remote, "panic", cause, "stack", currentStack{})
		}
	}()
	f()
	return true
}

// currentStack walks the stack only if its record is written.
type currentStack struct{}

func (currentStack) LogValue() slog.Value { return slog.StringValue(string(debug.Stack())) }

// silenceGnet keeps gnet off standard output. The one error that it would log for us, it also returns.
var silenceGnet = sync.OnceFunc(func() { logging.SetDefaultLoggerAndFlusher(silence{}, nil) })

type silence struct{}

func (silence) Debugf(string, ...any) {}
func (silence) Infof(string, ...any)  {}
func (silence) Warnf(string, ...any)  {}
func (silence) Errorf(string, ...any) {}
func (silence) Fatalf(string, ...any) {}
