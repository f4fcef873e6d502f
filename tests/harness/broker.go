// Package harness runs a broker for a test, and talks to it.
//
// Whatever goes wrong fails the test, and whatever is started is stopped when the test ends. A test that fails prints the
// broker's log.
package harness

import (
	"bytes"
	"context"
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
	launch   func(*config.Config) (await func())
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
			t.Logf("the log of the broker at %s:\n%s", b.Addr, b.Log())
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
	b.begin()()
}

// begin starts the broker, and returns a wait for it to serve. The nodes of a cluster must all begin before one can.
func (b *Broker) begin() (await func()) {
	b.t.Helper()
	cfg, _, err := config.Load("", b.settings)
	if err != nil {
		b.t.Fatalf("bad settings: %v", err)
	}
	b.Dir = cfg.LogDirs[0]
	return b.launch(cfg)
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

// Settings returns those that the broker starts with.
func (b *Broker) Settings() []string { return slices.Clone(b.settings) }

// Set changes settings of an embedded broker, from its next start on.
func (b *Broker) Set(settings ...string) { b.settings = append(b.settings, settings...) }

// Log returns all that the broker has logged, across restarts.
func (b *Broker) Log() string { return b.log.String() }

type embedded struct {
	cancel  context.CancelFunc
	started chan struct{} // Closed once node or err is set.
	node    *broker.Node
	err     error
}

func (b *Broker) embed(cfg *config.Config) (await func()) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	e := &embedded{cancel: cancel, started: make(chan struct{})}
	go func() {
		defer close(e.started)
		e.node, e.err = broker.Start(ctx, cfg, slog.New(slog.NewTextHandler(&b.log, nil)))
	}()
	b.running = e
	return func() {
		b.t.Helper()
		if <-e.started; e.err != nil {
			b.t.Fatalf("starting the broker: %v", e.err)
		}
		b.Addr = e.node.Addr()
	}
}

// Node returns a running broker that is in this process.
func (b *Broker) Node() *broker.Node {
	b.t.Helper()
	e, ok := b.running.(*embedded)
	if !ok {
		b.t.Fatal("the broker is stopped, or came from Spawn")
	}
	return e.node
}

func (e *embedded) stop() error {
	e.cancel()
	if <-e.started; e.node == nil {
		return nil
	}
	return e.node.Close()
}

// givenAddresses may look free while their brokers are stopped.
var givenAddresses sync.Map

// freeAddress picks a port below those that the kernel hands out, which any socket could take while the broker restarts.
func freeAddress(t testing.TB) string {
	var err error
	for range 100 {
		address := fmt.Sprintf("127.0.0.1:%d", 20_000+rand.IntN(12_000))
		if _, given := givenAddresses.LoadOrStore(address, true); given {
			continue
		}
		var listener net.Listener
		if listener, err = net.Listen("tcp", address); err == nil {
			defer listener.Close()
			return address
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
