package bench

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const logLines = 10 // Of a broker's log, in an error.

// A broker is `penstock serve` as a process of its own, in a folder that holds its settings, log and data.
type broker struct {
	id      int32
	command []string
	dir     string
	address string

	process *os.Process
	exited  chan struct{}
}

// configure makes the broker's folder.
func (b *broker) configure(settings []string) error {
	if err := os.Mkdir(b.dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(b.dir, "server.properties"), []byte(strings.Join(settings, "\n")+"\n"), 0o600)
}

// launch starts the process, and does not wait for it to serve.
func (b *broker) launch() error {
	log, err := os.OpenFile(b.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	cmd := exec.Command(b.command[0], b.command[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = b.dir, log, log, childAttributes()
	err = cmd.Start()
	_ = log.Close() // Only the child writes to it.
	if err != nil {
		return fmt.Errorf("cannot start node %d: %w", b.id, err)
	}
	exited := make(chan struct{})
	b.process, b.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // Its log says more than its status.
		close(exited)
	}()
	return nil
}

// serves reports whether the broker accepts connections, which it does only when it can serve.
func (b *broker) serves() bool {
	conn, err := net.DialTimeout("tcp", b.address, time.Second)
	return err == nil && conn.Close() == nil
}

func (b *broker) hasExited() bool {
	select {
	case <-b.exited:
		return true
	default:
		return false
	}
}

// kill ends the process as kill -9 does, and waits until it is gone.
func (b *broker) kill() {
	if b.process != nil {
		_ = b.process.Kill() // Fails only if it has ended.
		<-b.exited
	}
}

func (b *broker) logPath() string { return filepath.Join(b.dir, "broker.log") }

func (b *broker) log() string {
	log, _ := os.ReadFile(b.logPath()) // One that never started has none.
	return strings.TrimSpace(string(log))
}

// explain adds the end of the broker's log to err.
func (b *broker) explain(err error) error {
	log := b.log()
	if log == "" {
		return err
	}
	lines := strings.Split(log, "\n")
	return fmt.Errorf("%w\nthe log of node %d ends:\n  %s", err, b.id, strings.Join(lines[max(0, len(lines)-logLines):], "\n  "))
}
