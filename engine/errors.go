package engine

import (
	"errors"
	"fmt"
	"runtime/debug"
)

var (
	// ErrFull refuses an append for want of disk space. It passes by itself once there is space.
	ErrFull = errors.New("the disk is nearly full; delete topics, lower their retention or add space")
	// ErrTooLarge refuses a batch that no segment could hold.
	ErrTooLarge = errors.New("the batch is larger than segment.bytes")
	// ErrDeleted is the state of a log after Delete.
	ErrDeleted = errors.New("the log is deleted")
	// ErrOffline is wrapped by the state of a log that is damaged, or whose directory has failed.
	ErrOffline = errors.New("the log is offline")
	// ErrOutOfRange refuses a read below the start of a log or past its end.
	ErrOutOfRange = errors.New("the offset is out of range")
	// ErrBadCopy refuses batches from a leader that are damaged or out of order.
	ErrBadCopy = errors.New("the leader's batches are damaged")
	// ErrCold refuses a read that would have to wait for the disk.
	ErrCold = errors.New("the data is not in memory")
)

var errCut = errors.New("the records were cut from the log while they were being read")

const acceptLossAdvice = "start once with penstock.recovery.accept.loss=true to give up the records that cannot be read"

// DirError is why [Open] could not open one of Options.Dirs. Its text names the directory already.
type DirError struct {
	Dir     string
	Damaged bool // Its journal or manifest is damaged or missing, as opposed to a call that failed.
	Err     error
}

func (e *DirError) Unwrap() error { return e.Err }
func (e *DirError) Error() string { return e.Err.Error() }

// CorruptError is damage to a segment that had been synced.
type CorruptError struct {
	Path string
	At   int64
	Err  error

	segment *segment
}

func (e *CorruptError) Unwrap() error { return e.Err }

func (e *CorruptError) Error() string {
	return fmt.Sprintf("segment %s is damaged at byte %d: %v; if another replica leads, this one is copied again by itself. "+
		"If not, restore the file and restart, or delete the topic, or %s",
		e.Path, e.At, e.Err, acceptLossAdvice)
}

// bug is a panic inside the engine. It may have left a log half changed or locked, so nobody may recover from it.
type bug struct {
	cause any
	stack []byte
}

// Fatal marks the panic as one that must end the process.
func (bug) Fatal() {}

func (b bug) Error() string { return fmt.Sprintf("engine: %v\n%s", b.cause, b.stack) }

// escalate is deferred by the methods that run on a caller's goroutine.
func escalate() {
	if cause := recover(); cause != nil {
		panic(bug{cause: cause, stack: debug.Stack()})
	}
}
