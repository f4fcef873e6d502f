package loadgen

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A timer sleeps to within microseconds. Go's own timers wait in epoll, which counts in milliseconds, and nanosleep
// would keep a processor from the goroutines that read. A timerfd in Go's poller has neither fault.
type timer struct {
	fd          int
	file        *os.File
	expirations [8]byte
}

func newTimer() (*timer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("cannot create a timer: %w", err)
	}
	return &timer{fd: fd, file: os.NewFile(uintptr(fd), "timer")}, nil
}

// sleep waits for d, which must be positive.
func (t *timer) sleep(d time.Duration) error {
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(d.Nanoseconds())}
	if err := unix.TimerfdSettime(t.fd, 0, &spec, nil); err != nil {
		return fmt.Errorf("cannot set a timer: %w", err)
	}
	_, err := t.file.Read(t.expirations[:])
	return err
}

func (t *timer) close() { _ = t.file.Close() }
