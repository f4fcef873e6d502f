package harness

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"penstock/broker/config"
)

// Spawn is like [Start], but runs the real binary as a process of its own.
func Spawn(t testing.TB, settings ...string) *Broker {
	t.Helper()
	return SpawnUnder(t, nil, settings...)
}

// SpawnUnder is like [Spawn], with wrapper in front of the command line. The wrapper must exec its arguments.
func SpawnUnder(t testing.TB, wrapper []string, settings ...string) *Broker {
	t.Helper()
	b := newBroker(t, settings)
	command := slices.Concat(wrapper, []string{Binary(t), "serve"})
	for _, setting := range b.settings {
		command = append(command, "--override", setting)
	}
	b.launch = func(cfg *config.Config) func() { return b.spawn(command, cfg.Listeners[0].Address()) }
	b.Restart()
	return b
}

// OpenFileLimit is a wrapper that sets both the soft and the hard limit on descriptors.
func OpenFileLimit(n int) []string {
	return []string{"sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$@"`, n), "sh"}
}

// Binary returns the path of the penstock command, built once for all the tests of a package.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatalf("building penstock: %v", err)
	}
	return path
}

var build = sync.OnceValues(func() (string, error) {
	test, err := os.Executable()
	if err != nil {
		return "", err
	}
	path := test + ".penstock" // Here go test deletes it for us.
	compiler := exec.Command("go", "build", "-buildvcs=false", "-o", path, "penstock/cmd/penstock")
	compiler.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := compiler.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return path, nil
})

type process struct {
	*os.Process
	exited chan struct{}
	err    error // Set before exited is closed.
}

func (b *Broker) spawn(command []string, address string) (await func()) {
	b.t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &b.log, &b.log, dieWithParent()
	p, started := &process{exited: make(chan struct{})}, make(chan error)
	go func() {
		runtime.LockOSThread() // To Linux the parent is this thread, so it must outlive the child.
		defer close(p.exited)
		err := cmd.Start()
		if started <- err; err == nil {
			p.err = cmd.Wait()
		}
	}()
	if err := <-started; err != nil {
		b.t.Fatalf("starting the broker: %v", err)
	}
	p.Process, b.running, b.Addr = cmd.Process, p, address
	return func() { b.awaitPort(p) }
}

func (b *Broker) awaitPort(p *process) {
	b.t.Helper()
	Eventually(b.t, "the broker listens", func() bool {
		select {
		case <-p.exited:
			b.running = nil
			b.t.Fatalf("the broker exited at start: %v", p.err)
		default:
		}
		conn, err := net.Dial("tcp", b.Addr)
		return err == nil && conn.Close() == nil
	})
}

func (p *process) stop() error {
	_ = p.Signal(syscall.SIGTERM) // If it is gone already, its status says why.
	select {
	case <-p.exited:
		return p.err
	case <-time.After(Patience):
		_ = p.Signal(syscall.SIGQUIT) // Puts its goroutines in the log.
		<-p.exited
		return errors.New("it ignored SIGTERM")
	}
}

// Kill ends a spawned broker with SIGKILL, unless it has exited already.
func (b *Broker) Kill() {
	b.t.Helper()
	p := b.process()
	_ = p.Kill()
	<-p.exited
	b.running = nil
}

// Pid returns the id of a spawned broker's process.
func (b *Broker) Pid() int {
	b.t.Helper()
	return b.process().Pid
}

func (b *Broker) process() *process {
	b.t.Helper()
	p, ok := b.running.(*process)
	if !ok {
		b.t.Fatal("the broker has no process: it is stopped, or did not come from Spawn")
	}
	return p
}
