//go:build !linux

package loadgen

import "time"

// A timer is Go's own here: kqueue, unlike epoll, takes its timeout in nanoseconds.
type timer struct{}

func newTimer() (*timer, error) { return &timer{}, nil }

func (*timer) sleep(d time.Duration) error {
	time.Sleep(d)
	return nil
}

func (*timer) close() {}
