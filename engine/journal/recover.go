package journal

import (
	"errors"
	"fmt"
	"slices"

	"penstock/engine/disk"
)

// ErrDamaged means that rounds which had been synced cannot be read.
var ErrDamaged = errors.New("acknowledged records in the journal cannot be read")

// Recover replays the rounds from a position on, makes them durable, and returns the journal, ready for more.
// With acceptLoss, damage ends the replay as a torn round would; without, nothing is changed.
func Recover(o Options, from Position, to Replayer, acceptLoss bool) (*Journal, error) {
	names, err := o.list()
	if err != nil {
		return nil, err
	}
	first, found := search(names, from.File)
	if !found {
		if !acceptLoss {
			return nil, fmt.Errorf("%w: file %d of journal %016x is not in %s", ErrDamaged, from.File, o.Secret, o.Dir)
		}
		names = slices.Insert(names, first, name{number: from.File})
		if err := o.create(names[first]); err != nil {
			return nil, err
		}
	}
	r := recovery{Options: o, acceptLoss: acceptLoss, end: from, files: names[first:]}
	defer r.close()
	if err := r.replay(to); err != nil {
		return nil, err
	}
	if err := r.checkEnd(); err != nil {
		return nil, err
	}
	r.keepTornRound()

	later := r.files[1:]
	j := &Journal{Options: o, next: r.end, end: r.end, released: from, synced: r.end.Round - 1,
		used: slices.Clone(names[:len(names)-len(later)]), highest: names[len(names)-1].number}
	for _, n := range names {
		j.allocated.Add(n.size)
	}
	if err := o.FS.SyncDir(o.Dir); err != nil {
		return nil, err
	}
	// The files after the end may hold rounds that never counted, whose sequence numbers are about to come again.
	return j, j.recycle(later)
}

// recovery reads rounds through a window on one file at a time.
type recovery struct {
	Options
	acceptLoss bool
	end        Position
	files      []name // The one that has end, and those after it.

	file     disk.File
	name     name
	size     int64
	window   []byte
	windowAt int64
}

func (r *recovery) replay(to Replayer) error {
	for {
		round, err := r.nextRound()
		if round == nil {
			return err
		}
		if err := round.replay(to); err != nil {
			return fmt.Errorf("%s, byte %d: %w", r.path(r.files[0]), r.end.At, err)
		}
		r.end.At += int64(len(round))
		r.end.Bytes += int64(len(round))
		r.end.Round++
	}
}

// nextRound looks for the round that follows end: right there, or else at the start of a later file.
func (r *recovery) nextRound() (stored, error) {
	wanted := func(s stored) bool { return s.sequence() == r.end.Round }
	round, err := r.roundAt(r.files[0], r.end.At, wanted)
	for i := 1; round == nil && err == nil && i < len(r.files); i++ {
		if round, err = r.roundAt(r.files[i], 0, wanted); round != nil {
			r.end.File, r.end.At, r.files = r.files[i].number, 0, r.files[i:]
		}
	}
	return round, err
}

// checkEnd looks for a round which says that the one after end had been synced. It would be in the same file or
// the next; or at the start of any, if whole files are lost.
func (r *recovery) checkEnd() error {
	witness := func(s stored) bool { return s.synced() >= r.end.Round }
	at := r.end.At
	for i, n := range r.files {
		for more := true; more; more = i < 2 && at < r.size {
			round, err := r.roundAt(n, at, witness)
			if err != nil {
				return err
			}
			if round != nil && !r.acceptLoss {
				return fmt.Errorf("%w: the round after byte %d of %s is damaged or missing", ErrDamaged, r.end.At, r.path(r.files[0]))
			}
			at += disk.BlockSize
		}
		at = 0
	}
	return nil
}

// keepTornRound copies aside what a crash left of the last round. It was never acknowledged, so failing to is harmless.
func (r *recovery) keepTornRound() {
	head, _ := r.read(r.files[0], r.end.At, disk.BlockSize)
	if head == nil || !head.hasMagic() || head.sequence() != r.end.Round {
		return
	}
	length := min(int64(padded(head.length())), r.size-r.end.At)
	if torn, _ := r.read(r.files[0], r.end.At, length); torn != nil {
		_ = disk.Replace(r.FS, r.pathFor("torn"), torn)
	}
}

// roundAt returns the intact round at a place, with its padding, if there is one and its header is wanted.
func (r *recovery) roundAt(n name, at int64, wanted func(stored) bool) (stored, error) {
	head, err := r.read(n, at, disk.BlockSize)
	if head == nil || !head.hasMagic() || head.length() < headerSize || !wanted(head) {
		return nil, err
	}
	round, err := r.read(n, at, int64(padded(head.length())))
	if round == nil || !round.intact(r.seed(n.number)) {
		return nil, err
	}
	return round, nil
}

// read returns whole blocks, valid until the next call, or nil if the file ends before them.
func (r *recovery) read(n name, at, length int64) (stored, error) {
	if err := r.use(n); err != nil || at+length > r.size {
		return nil, err
	}
	if at < r.windowAt || at+length > r.windowAt+int64(len(r.window)) {
		// The first look at a file is often the last. Only a second one reads ahead.
		ahead := min(int64(len(r.window))<<10, 4<<20)
		size := min(max(length, ahead), r.size-at)
		if int64(cap(r.window)) < size {
			r.window = disk.Aligned(int(size))
		}
		r.window, r.windowAt = r.window[:size], at
		if _, err := r.file.ReadAt(r.window, at); err != nil {
			r.window = r.window[:0]
			return nil, err
		}
	}
	return r.window[at-r.windowAt:][:length], nil
}

// use opens a file, and first makes the device hold all that can be read from it: a killed process leaves
// unsynced rounds behind, and a failed sync leaves cached pages that the device never got.
func (r *recovery) use(n name) error {
	if r.file != nil && r.name == n {
		return nil
	}
	r.close()
	f, err := r.open(n)
	if err != nil {
		return err
	}
	size, err := f.Size()
	if err == nil && size < n.size {
		if err = fmt.Errorf("%w: %s has been cut to %d bytes", ErrDamaged, r.path(n), size); r.acceptLoss {
			err = f.Allocate(n.size)
		}
	}
	r.file, r.name, r.size, r.window = f, n, size&^(disk.BlockSize-1), r.window[:0]
	return errors.Join(err, disk.Sync(f), f.Uncache(0, size))
}

func (r *recovery) close() {
	if r.file != nil {
		_ = r.file.Close() // Nothing was written.
		r.file = nil
	}
}
