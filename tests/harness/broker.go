// Package harness runs a broker for a test, and talks to it.
//
// Whatever goes wrong fails the test, and whatever is started is stopped when the test ends. A test that fails prints the
// broker's log.
package harness

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"penstock/broker"
	"penstock/broker/config"
)

// Patience bounds every wait. It is long enough that only a hang exceeds it, even on a loaded machine.
const Patience = time.Minute

// Broker is one node, in the test's process or in one of its own.
type Broker struct {
	Addr string // Of the first client listener. A restart keeps it.
	Dir  string // The first of log.dirs.

	t        testing.TB
	settings []string
	log      logBuffer
	launch   func(*config.Config) running
	running  running // Nil while stopped.
}

type running interface{ stop() error }

// Start runs a broker in this process. Each setting is "key=value". Unless they say otherwise, it gets a free port on
// loopback and a temporary directory.
func Start(t testing.TB, settings ...string) *Broker {
	t.Helper()
	b := newBroker(t, settings)
	b.launch = b.embed
	b.Restart()
	return b
}

func newBroker(t testing.TB, settings []string) *Broker {
	b := &Broker{t: t, settings: slices.Clone(settings)}
	if !b.sets("listeners") {
		b.settings = append(b.settings, "listeners=PLAINTEXT://"+freeAddress(t))
	}
	if !b.sets("log.dirs") {
		b.settings = append(b.settings, "log.dirs="+t.TempDir())
	}
	t.Cleanup(func() {
		b.Stop()
		if t.Failed() {
			t.Logf("the broker's log:\n%s", b.Log())
		}
	})
	return b
}

func (b *Broker) sets(key string) bool {
	return slices.ContainsFunc(b.settings, func(s string) bool { return strings.HasPrefix(s, key+"=") })
}

// Restart stops the broker if it is running, and starts it again on the same directories.
func (b *Broker) Restart() {
	b.t.Helper()
	b.Stop()
	cfg, _, err := config.Load("", b.settings)
	if err != nil {
		b.t.Fatalf("bad settings: %v", err)
	}
	b.Dir = cfg.LogDirs[0]
	b.running = b.launch(cfg)
}

// Stop shuts the broker down cleanly, if it is running.
func (b *Broker) Stop() {
	b.t.Helper()
	if b.running == nil {
		return
	}
	if err := b.running.stop(); err != nil {
		b.t.Errorf("the broker did not stop cleanly: %v", err)
	}
	b.running = nil
}

// Log returns all that the broker has logged, across restarts.
func (b *Broker) Log() string { return b.log.String() }

type embedded struct{ node *broker.Node }

func (b *Broker) embed(cfg *config.Config) running {
	b.t.Helper()
	node, err := broker.Start(cfg, slog.New(slog.NewTextHandler(&b.log, nil)))
	if err != nil {
		b.t.Fatalf("starting the broker: %v", err)
	}
	b.Addr = node.Addr()
	return embedded{node}
}

func (e embedded) stop() error { return e.node.Close() }

// freeAddress picks a port below those that the kernel hands out, which any socket could take while the broker restarts.
func freeAddress(t testing.TB) string {
	var err error
	for range 100 {
		var listener net.Listener
		if listener, err = net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", 20_000+rand.IntN(12_000))); err == nil {
			defer listener.Close()
			return listener.Addr().String()
		}
	}
	t.Fatalf("no free port: %v", err)
	return ""
}

// Eventually waits until done returns true.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
