package disk

import (
	"errors"
	"syscall"
)

// SyncError is a failed sync. The kernel may have dropped the bytes and will not say so twice, so it is never retried.
type SyncError struct{ Err error }

func (e *SyncError) Error() string { return e.Err.Error() }
func (e *SyncError) Unwrap() error { return e.Err }

// Sync syncs f, and marks a failure as a [SyncError].
func Sync(f File) error {
	if err := f.Sync(); err != nil {
		return &SyncError{Err: err}
	}
	return nil
}

// IsTransient reports whether a call failed for want of space or descriptors, and may be tried again.
func IsTransient(err error) bool {
	if _, failedSync := errors.AsType[*SyncError](err); failedSync {
		return false
	}
	return IsFull(err) || errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}
