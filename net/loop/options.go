package loop

import (
	"log/slog"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// Options configure a Server. A field that is zero or negative gets its default.
type Options struct {
	Loops int   // Default: one for each of CPUs, or else for each core.
	CPUs  []int // Loops are pinned to these in turn. Linux only.

	MaxFrameBytes int // Default: 100 MiB.
	// MemoryBytes is the budget for buffered requests and unsent replies. One frame at a time may exceed it, and so may
	// each connection's small requests. Default: 256 MiB.
	MemoryBytes int64

	MaxConnections           int // Default: half of the process's descriptors, and at most 65,536.
	MaxConnectionsPerAddress int // Default: three quarters of MaxConnections.

	IdleTimeout      time.Duration // With no request in progress. Default: 10 minutes.
	HandshakeTimeout time.Duration // Until the first request is whole. Default: 30 seconds.
	FrameTimeout     time.Duration // Spent waiting for the peer within one frame. Default: 1 minute.
	WriteTimeout     time.Duration // Without the socket taking a byte. Default: 1 minute.

	SendBufferBytes    int // Default: tuned by the kernel.
	ReceiveBufferBytes int // Default: tuned by the kernel.
	Backlog            int // Default: the kernel's maximum.

	Logger *slog.Logger // Default: slog.Default().
}

func (o Options) withDefaults() Options {
	setDefault(&o.Loops, len(o.CPUs))
	setDefault(&o.Loops, min(runtime.NumCPU(), runtime.GOMAXPROCS(0)))
	setDefault(&o.MaxFrameBytes, 100<<20)
	setDefault(&o.MemoryBytes, 256<<20)
	setDefault(&o.MaxConnections, defaultMaxConnections())
	setDefault(&o.MaxConnectionsPerAddress, o.MaxConnections-o.MaxConnections/4)
	setDefault(&o.IdleTimeout, 10*time.Minute)
	setDefault(&o.HandshakeTimeout, 30*time.Second)
	setDefault(&o.FrameTimeout, time.Minute)
	setDefault(&o.WriteTimeout, time.Minute)
	if o.Logger == nil {
		o.Logger = slog.Default()
	}
	return o
}

func setDefault[T ~int | ~int64](field *T, value T) {
	if *field <= 0 {
		*field = value
	}
}

func defaultMaxConnections() int {
	var descriptors unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &descriptors); err != nil {
		descriptors.Cur = 1024
	}
	return int(min(descriptors.Cur/2, 1<<16))
}
