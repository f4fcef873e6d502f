package bench

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const (
	startTimeout = time.Minute
	pollInterval = 2 * time.Millisecond
	logLines     = 10 // Of the broker's log, in an error.
)

// A broker is `penstock serve` as a process of its own, in a folder that holds its settings, log and data.
type broker struct {
	command []string
	dir     string
	address string

	process *os.Process
	exited  chan struct{}
}

// newBroker prepares a fresh folder under parent. The command is the binary, after any wrapper that execs it.
func newBroker(command []string, parent string, overrides []string) (*broker, error) {
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(parent, "penstock-bench-")
	if err != nil {
		return nil, fmt.Errorf("cannot make a folder for the broker; choose another --data-dir: %w", err)
	}
	b := &broker{command: append(command[:len(command):len(command)], "serve", "server.properties"), dir: dir, address: address}
	for _, override := range overrides {
		b.command = append(b.command, "--override", override)
	}
	settings := "listeners=PLAINTEXT://" + address + "\nlog.dirs=data\n"
	if err := os.WriteFile(filepath.Join(dir, "server.properties"), []byte(settings), 0o600); err != nil {
		return nil, errors.Join(err, b.remove())
	}
	return b, nil
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("cannot find a free port: %w", err)
	}
	return listener.Addr().String(), listener.Close()
}

// start runs the broker, and returns once it accepts connections, which it does only when it can serve.
func (b *broker) start(ctx context.Context) error {
	log, err := os.Create(b.logPath())
	if err != nil {
		return err
	}
	cmd := exec.Command(b.command[0], b.command[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = b.dir, log, log, childAttributes()
	err = cmd.Start()
	_ = log.Close() // Only the child writes to it.
	if err != nil {
		return fmt.Errorf("cannot start the broker: %w", err)
	}
	exited := make(chan struct{})
	b.process, b.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // Its log says more than its status.
		close(exited)
	}()
	return b.awaitPort(ctx)
}

func (b *broker) awaitPort(ctx context.Context) error {
	timeout := time.After(startTimeout)
	for {
		if conn, err := net.DialTimeout("tcp", b.address, time.Second); err == nil {
			return conn.Close()
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-b.exited:
			return errors.New("the broker stopped before it was ready")
		case <-timeout:
			return fmt.Errorf("the broker was not ready after %v", startTimeout)
		case <-time.After(pollInterval):
		}
	}
}

// kill ends the process as kill -9 does, and waits until it is gone.
func (b *broker) kill() {
	if b.process != nil {
		_ = b.process.Kill() // Fails only if it has ended.
		<-b.exited
	}
}

// remove leaves nothing of the broker.
func (b *broker) remove() error {
	b.kill()
	if err := os.RemoveAll(b.dir); err != nil {
		return fmt.Errorf("cannot remove %s; delete it yourself: %w", b.dir, err)
	}
	return nil
}

func (b *broker) logPath() string { return filepath.Join(b.dir, "broker.log") }

// explain adds the end of the broker's log to err, since the log is about to be removed.
func (b *broker) explain(err error) error {
	log, _ := os.ReadFile(b.logPath()) // Without a log there is nothing to add.
	if len(log) == 0 {
		return err
	}
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	return fmt.Errorf("%w\nthe broker's log ends:\n  %s", err, strings.Join(lines[max(0, len(lines)-logLines):], "\n  "))
}
