package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"penstock/engine/disk"
)

// ErrDamaged means that rounds which had been synced cannot be read.
var ErrDamaged = errors.New("acknowledged records in the journal cannot be read")

// Recover replays the rounds from a position on, makes them durable, and returns the journal, ready for more.
// With acceptLoss, damage ends the replay as a torn round would; without, nothing is changed.
func Recover(o Options, from Position, to Replayer, acceptLoss bool) (*Journal, error) {
	numbers, allocated, err := o.list()
	if err != nil {
		return nil, err
	}
	first, found := slices.BinarySearch(numbers, from.File)
	if !found {
		if !acceptLoss {
			return nil, fmt.Errorf("%w: %s is missing", ErrDamaged, o.path(from.File))
		}
		if err := o.replace(from.File); err != nil {
			return nil, err
		}
		numbers = slices.Insert(numbers, first, from.File)
	}
	r := recovery{Options: o, end: from, later: numbers[first+1:]}
	defer r.close()
	if err := r.replay(to); err != nil {
		return nil, err
	}
	if err := r.checkEnd(); err != nil && (!acceptLoss || !errors.Is(err, ErrDamaged)) {
		return nil, err
	}
	r.keepTornRound()

	// The files after the end may hold rounds that never counted. They are voided before their numbers come again.
	j := &Journal{Options: o, next: r.end, end: r.end, released: from, allocated: allocated, synced: r.end.Round - 1,
		used: slices.Clone(numbers[:len(numbers)-len(r.later)]), highest: numbers[len(numbers)-1]}
	if err := o.FS.SyncDir(o.Dir); err != nil {
		return nil, err
	}
	return j, j.recycle(r.later)
}

// replace stands an empty file in for a lost one.
func (o Options) replace(number uint64) error {
	if err := disk.MkdirAll(o.FS, o.Dir); err != nil {
		return err
	}
	f, err := o.create(number)
	if err != nil {
		return err
	}
	return f.Close()
}

func (o Options) list() (numbers []uint64, bytes int64, err error) {
	entries, err := o.FS.List(o.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, 0, err
	}
	for _, e := range entries {
		var secret, number uint64
		if _, err := fmt.Sscanf(e.Name, nameFormat, &secret, &number); err == nil && e.Name == filepath.Base(o.path(number)) {
			numbers, bytes = append(numbers, number), bytes+e.Size
		}
	}
	slices.Sort(numbers)
	return numbers, bytes, nil
}

// recovery reads rounds through a window on one file at a time.
type recovery struct {
	Options
	end   Position
	later []uint64 // The files after end.File.

	file     disk.File
	number   uint64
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
			return fmt.Errorf("%s, byte %d: %w", r.path(r.end.File), r.end.At, err)
		}
		r.end.At += int64(len(round))
		r.end.Bytes += int64(len(round))
		r.end.Round++
	}
}

// nextRound looks for the round that follows end: right there, or else at the start of a later file.
func (r *recovery) nextRound() (stored, error) {
	wanted := func(s stored) bool { return s.sequence() == r.end.Round }
	round, err := r.roundAt(r.end.File, r.end.At, wanted)
	for i := 0; round == nil && err == nil && i < len(r.later); i++ {
		if round, err = r.roundAt(r.later[i], 0, wanted); round != nil {
			r.end.File, r.end.At, r.later = r.later[i], 0, r.later[i+1:]
		}
	}
	return round, err
}

// checkEnd looks for a round which says that the one after end had been synced. It would be in the same file or
// the next; or at the start of any, if whole files are lost.
func (r *recovery) checkEnd() error {
	witness := func(s stored) bool { return s.synced() >= r.end.Round }
	at := r.end.At
	for i, number := range append([]uint64{r.end.File}, r.later...) {
		for more := true; more; more = i < 2 && at < r.size {
			round, err := r.roundAt(number, at, witness)
			if err != nil {
				return err
			}
			if round != nil {
				return fmt.Errorf("%w: the round after byte %d of %s is damaged or missing", ErrDamaged, r.end.At, r.path(r.end.File))
			}
			at += disk.BlockSize
		}
		at = 0
	}
	return nil
}

// keepTornRound copies aside what a crash left of the last round. It was never acknowledged, so failing to is harmless.
func (r *recovery) keepTornRound() {
	head, _ := r.read(r.end.File, r.end.At, disk.BlockSize)
	if head == nil || !head.hasMagic() || head.sequence() != r.end.Round {
		return
	}
	length := min(int64(padded(head.length())), r.size-r.end.At)
	if torn, _ := r.read(r.end.File, r.end.At, length); torn != nil {
		_ = disk.Replace(r.FS, filepath.Join(r.Dir, fmt.Sprintf("%016x.torn", r.Secret)), torn)
	}
}

// roundAt returns the intact round at a place, with its padding, if there is one and its header is wanted.
func (r *recovery) roundAt(number uint64, at int64, wanted func(stored) bool) (stored, error) {
	head, err := r.read(number, at, disk.BlockSize)
	if head == nil || !head.hasMagic() || head.length() < headerSize || !wanted(head) {
		return nil, err
	}
	round, err := r.read(number, at, int64(padded(head.length())))
	if round == nil || !round.intact(r.seed(number)) {
		return nil, err
	}
	return round, nil
}

// read returns whole blocks, valid until the next call, or nil if the file ends before them.
func (r *recovery) read(number uint64, at, length int64) (stored, error) {
	if err := r.use(number); err != nil || at+length > r.size {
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
func (r *recovery) use(number uint64) error {
	if r.file != nil && r.number == number {
		return nil
	}
	r.close()
	f, err := r.open(number)
	if err != nil {
		return err
	}
	size, err := f.Size()
	r.file, r.number, r.size, r.window = f, number, size&^(disk.BlockSize-1), r.window[:0]
	return errors.Join(err, disk.Sync(f), f.Uncache())
}

func (r *recovery) close() {
	if r.file != nil {
		_ = r.file.Close() // Nothing was written.
		r.file = nil
	}
}
