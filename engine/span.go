package engine

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"penstock/engine/tail"
)

const (
	// maxCopiedSpan is the size up to which a range of a file is copied out. It then shares one write with its
	// neighbours, which costs less than a sendfile of its own.
	maxCopiedSpan = 32 << 10
	// maxSendBytes bounds a sendfile, and so the check that its pages are cached.
	maxSendBytes = 1 << 20
	// maxLentBytes is more than a socket takes at once.
	maxLentBytes = 8 << 20
)

var copies = sync.Pool{New: func() any { return new([maxCopiedSpan]byte) }}

// Span is a range of a segment that sends itself, from wherever its bytes are by then: the tail, or else the file.
// Between calls it holds neither memory nor a descriptor; it only keeps the file from being removed.
// No method waits for the disk. The zero value is empty, and one goroutine at a time may use it.
type Span struct {
	segment *segment
	at, end int64
	more    bool

	loan    tail.Loan
	copied  *[maxCopiedSpan]byte
	loading *atomic.Bool // True while a goroutine reads the range in. That goroutine may outlive the span.
}

// Len returns how many bytes are still to be sent.
func (p *Span) Len() int { return int(p.end - p.at) }

// More reports whether the log had more below the read's limit than the span got.
func (p *Span) More() bool { return p.more }

// Borrow appends to pieces the next bytes, if they are in memory, and reports whether that was all of them.
// They are valid until Advance, which must follow.
func (p *Span) Borrow(pieces [][]byte) (more [][]byte, all bool) {
	defer escalate()
	s := p.segment
	if p.Len() == 0 {
		return pieces, true
	}
	s.log.mu.Lock()
	if p.at >= s.tail.Start() && p.end <= s.size() {
		to := min(p.end, p.at+maxLentBytes)
		pieces = s.tail.Lend(&p.loan, pieces, p.at, to)
		s.log.mu.Unlock()
		return pieces, to == p.end
	}
	s.log.mu.Unlock()
	if p.Len() > maxCopiedSpan {
		return pieces, false
	}
	p.copied = copies.Get().(*[maxCopiedSpan]byte)
	if s.readAt(p.copied[:p.Len()], p.at, false) != nil {
		return pieces, false
	}
	return append(pieces, p.copied[:p.Len()]), true
}

// Advance ends a Borrow, of whose bytes n were sent.
func (p *Span) Advance(n int) {
	if p.at += int64(n); p.segment != nil {
		p.loan.Return(&p.segment.log.store.engine.memory.pool)
	}
	if p.copied != nil {
		copies.Put(p.copied)
		p.copied = nil
	}
}

// SendFile sends up to limit bytes from the file, after Borrow has found none in memory. If they are not cached it
// returns 0 and no error, and calls wake once they are.
func (p *Span) SendFile(socket, limit int, wake func()) (int, error) {
	defer escalate()
	s := p.segment
	if err := s.log.Err(); errors.Is(err, ErrOffline) {
		return 0, err
	}
	if p.loading != nil && p.loading.Load() {
		return 0, nil
	}
	s.log.mu.Lock()
	length := min(min(p.end, s.written)-p.at, int64(limit), maxSendBytes)
	s.log.mu.Unlock()
	if r := s.pinOpen(); r != nil {
		defer r.unpin()
		if s.outreaches(p.end) { // Asked with the file open: after a cut, its name may be another's.
			return 0, errCut
		}
		// What was just read in is sent whatever the kernel says: some file systems keep a cache of their own.
		if resident := r.file.Resident(p.at, length); resident > 0 || p.loading == nil {
			length = resident
		}
		if p.loading = nil; length > 0 {
			n, err := r.file.SendTo(socket, p.at, int(length))
			if p.at += int64(n); n == 0 && err == nil {
				err = s.log.checked(s.corrupt(p.at, io.ErrUnexpectedEOF))
			}
			r.readAhead(p.at)
			return n, err
		}
	}
	if s.outreaches(p.end) {
		return 0, errCut
	}
	p.load(wake)
	return 0, nil
}

func (p *Span) load(wake func()) {
	s, from, to, loading := p.segment.retain(), p.at, p.end, new(atomic.Bool)
	loading.Store(true)
	p.loading = loading
	e := s.log.store.engine
	e.workers.Go(func() {
		err := s.log.checked(s.prefetch(from, to))
		if err != nil {
			e.sleep(retryInterval)
		}
		s.release()
		loading.Store(false)
		wake()
	})
}

// Release empties the span, so that it can be used again.
func (p *Span) Release() {
	if p.segment != nil {
		p.Advance(0)
		p.segment.release()
	}
	p.segment, p.at, p.end, p.loading = nil, 0, 0, nil
}
