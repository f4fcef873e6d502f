package engine

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"penstock/engine/batch"
	"penstock/engine/disk"
	"penstock/engine/disk/fakedisk"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	epoch0   = int64(1_700_000_000_000)
	testRun  = 32 << 10 // The long run of the tests.
	patience = time.Minute
)

// rig is an engine on a fake disk, beside a model of what its logs should hold.
type rig struct {
	t      testing.TB
	fs     *fakedisk.FS
	opts   Options
	config LogConfig
	engine *Engine
	rand   *rand.Rand
	clock  atomic.Int64
	epoch  int32
	models map[int32]*model

	replica bool // The test sets the high watermark. Otherwise it follows Durable, as on a lone leader.
}

type model struct {
	batches []batch.Batch
	acked   int64
	start   int64 // The log was seen to start here.
	resends int64 // A cut may have made the log forget the producer's batches below this offset.

	// While a change is not known to be on disk: the model before it, and how to tell that a recovered log is that.
	before *model
	undone func(*Log) bool
}

func (m *model) end() int64 {
	if len(m.batches) == 0 {
		return 0
	}
	return m.batches[len(m.batches)-1].LastOffset() + 1
}

func (m *model) between(from, to int64) (all []byte) {
	for _, b := range m.batches {
		if b.LastOffset() >= from && b.BaseOffset() < to {
			all = append(all, b...)
		}
	}
	return all
}

func newRig(t testing.TB, seed uint64, change ...func(*rig)) *rig {
	r := &rig{t: t, fs: fakedisk.New(seed), rand: rand.New(rand.NewPCG(seed, 1)), config: keepEverything, models: map[int32]*model{}}
	r.clock.Store(epoch0)
	r.config.SegmentBytes = 200 << 10
	r.opts = Options{Dirs: []string{"/data"}, LongRunBytes: testRun, TailBytes: 1 << 20,
		Now: func() time.Time { return time.UnixMilli(r.clock.Load()) }}
	r.fs.SetCapacity(24 << 20) // The journal then has small files, and goes through many.
	for _, c := range change {
		c(r)
	}
	t.Cleanup(r.abandon)
	return r
}

func started(t testing.TB, change ...func(*rig)) *rig {
	r := newRig(t, 1, change...)
	r.start()
	return r
}

func quickRetention(r *rig) { r.opts.RetentionInterval = 2 * time.Millisecond }

func (r *rig) open() (err error) {
	r.opts.FS = r.fs
	r.epoch++
	r.engine, err = Open(r.opts)
	return err
}

func (r *rig) start() {
	r.t.Helper()
	if err := r.open(); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) stop() {
	r.t.Helper()
	e := r.engine
	r.engine = nil
	if err := e.Close(); err != nil {
		r.t.Fatal(err)
	}
	for _, m := range r.models {
		m.acked = m.end()
	}
	if files, mappings, memory := r.fs.OpenFiles(), r.fs.Mappings(), e.memory.pool.InUse(); files+mappings != 0 || memory != 0 {
		r.t.Fatalf("after Close: %d files, %d mappings and %d bytes of tail", files, mappings, memory)
	}
}

// abandon ends an engine whose disk is gone, and notes all that it had acknowledged.
func (r *rig) abandon() {
	if r.engine == nil {
		return
	}
	_ = r.engine.Close()
	for _, l := range r.engine.Logs() {
		if m := r.model(l.id.Partition); m.before == nil {
			m.acked, m.start = max(m.acked, l.Durable()), max(m.start, l.Start())
		}
	}
	r.engine = nil
}

func (r *rig) cutPower() { r.fs = r.fs.Crash(); r.abandon() }
func (r *rig) kill()     { r.fs = r.fs.Kill(); r.abandon() }

func (r *rig) log(p int32) *Log {
	l := r.engine.Log(LogID{Topic: [16]byte{1}, Partition: p}, "orders", r.config)
	if !r.replica {
		l.SetCommitted(l.Durable())
	}
	return l
}

func (r *rig) model(p int32) *model {
	if r.models[p] == nil {
		r.models[p] = &model{}
	}
	return r.models[p]
}

// batch makes the next batch of the partition's one producer, with timestamps in no order.
func (r *rig) batch(p int32, size int) batch.Batch {
	var b batch.Builder
	records := 1 + r.rand.IntN(3)
	for range records {
		value := bytes.Repeat([]byte{byte(r.rand.Uint32()), byte(r.rand.Uint32()), byte(p)}, size/records/3)
		b.Add(batch.Record{Timestamp: r.clock.Load() - r.rand.Int64N(1000), Value: value})
	}
	return b.Build(batch.Options{ProducerID: 7, BaseSequence: int32(r.model(p).end())})
}

func (r *rig) tryAppend(p int32, size int) error {
	r.t.Helper()
	b, m := r.batch(p, size), r.model(p)
	stored, err := r.log(p).Append(b, r.epoch, r.clock.Load())
	if err != nil {
		return err
	}
	if stored.BaseOffset != m.end() {
		r.t.Fatalf("partition %d: appended at %d, want %d", p, stored.BaseOffset, m.end())
	}
	m.batches = append(m.batches, b)
	r.engine.Commit()
	return nil
}

func (r *rig) append(p int32, sizes ...int) {
	r.t.Helper()
	for _, size := range sizes {
		if err := r.tryAppend(p, size); err != nil {
			r.t.Fatal(err)
		}
	}
}

// produce appends each batch and waits for it to be durable.
func (r *rig) produce(p int32, sizes ...int) {
	r.t.Helper()
	for _, size := range sizes {
		r.append(p, size)
		if !r.settle() {
			r.t.Fatal(r.log(p).Err())
		}
	}
}

func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Microsecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// everyLog waits until each log is done or has failed, and reports whether none has failed.
func (r *rig) everyLog(what string, done func(*Log) bool) bool {
	r.t.Helper()
	healthy := true
	for _, l := range r.engine.Logs() {
		r.eventually(what, func() bool { return done(l) || l.Err() != nil })
		if healthy = healthy && l.Err() == nil; !r.replica {
			l.SetCommitted(l.Durable())
		}
	}
	return healthy
}

func (r *rig) settle() bool {
	r.t.Helper()
	return r.everyLog("all is durable", func(l *Log) bool { return l.Durable() == l.End() })
}

func (r *rig) checkpoint() bool {
	r.t.Helper()
	for _, s := range r.engine.stores {
		s.checkpointDue.Store(true)
		s.checkpointWanted.raise()
	}
	return r.everyLog("all is checkpointed", func(l *Log) bool { return !l.needsSaving(false) })
}

// confirmed waits until an empty round has followed the last one.
func (r *rig) confirmed() {
	r.t.Helper()
	r.eventually("the journal is confirmed", func() bool { return r.engine.stores[0].unconfirmed.Load() == 0 })
}

// verify checks that each log is what was appended, up to the last acknowledgement at least, and that it remembers
// its producer. The model forgets what a crash was allowed to lose.
func (r *rig) verify() {
	r.t.Helper()
	for p, m := range r.models {
		l := r.log(p)
		if err := l.Err(); err != nil {
			r.t.Fatalf("partition %d: %v", p, err)
		}
		if l.Durable() < m.acked || l.Start() < m.start {
			r.t.Fatalf("partition %d holds %d to %d, but showed %d to %d before", p, l.Start(), l.Durable(), m.start, m.acked)
		}
		if l.Start() > l.Committed() || l.Committed() > l.Durable() {
			r.t.Fatalf("partition %d starts at %d, and is committed to %d and durable to %d", p, l.Start(), l.Committed(), l.Durable())
		}
		m.batches = slices.DeleteFunc(m.batches, func(b batch.Batch) bool { return b.BaseOffset() >= l.End() })
		m.acked = l.Durable()
		start, got := r.readAll(l)
		if want := m.between(start, l.Durable()); l.End() != m.end() || start < l.End() && !bytes.Equal(got, want) {
			r.t.Fatalf("partition %d: read %d bytes ending at offset %d, want %d ending at %d", p, len(got), l.End(), len(want), m.end())
		}
		for _, b := range m.batches[max(len(m.batches)-5, 0):] {
			if b.BaseOffset() < m.resends {
				continue
			}
			if stored, err := l.Append(slices.Clone(b), r.epoch, r.clock.Load()); err != nil || stored.BaseOffset != b.BaseOffset() {
				r.t.Fatalf("partition %d: a resend of offset %d gave %+v, %v", p, b.BaseOffset(), stored, err)
			}
		}
	}
}

// readAll starts again if retention overtakes it.
func (r *rig) readAll(l *Log) (start int64, all []byte) {
	r.t.Helper()
	start = l.Start()
	for offset := start; offset < l.Durable(); {
		got, err := read(l, Read{Offset: offset, Limit: l.Durable(), MaxBytes: 1 << 30})
		if errors.Is(err, ErrOutOfRange) && offset < l.Start() {
			return r.readAll(l)
		}
		if err != nil || len(got) == 0 {
			r.t.Fatalf("read %s at %d: %d bytes, %v", l.Name(), offset, len(got), err)
		}
		all = append(all, got...)
		for b := batch.Batch(got); len(b) > 0; b = b[b.Size():] {
			if offset = b.LastOffset() + 1; b.CheckHeader() != nil || b.Size() > len(b) {
				r.t.Fatalf("read %s: garbage before offset %d", l.Name(), offset)
			}
		}
	}
	return start, all
}

// read does what a fetch does.
func read(l *Log, r Read) ([]byte, error) {
	var span Span
	defer span.Release()
	err := l.Read(&span, r)
	if errors.Is(err, ErrCold) {
		r.MayBlock = true
		err = l.Read(&span, r)
	}
	if err != nil {
		return nil, err
	}
	return drain(&span)
}

// drain does what a loop does with a span.
func drain(span *Span) (all []byte, err error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, unix.Close(ends[0]), unix.Close(ends[1])) }()
	woken := newSignal()
	for span.Len() > 0 {
		pieces, _ := span.Borrow(nil)
		lent := bytes.Join(pieces, nil)
		span.Advance(len(lent))
		if all = append(all, lent...); len(lent) > 0 {
			continue
		}
		n, err := span.SendFile(ends[0], 8<<10, woken.raise)
		if err != nil {
			return nil, err
		}
		if n == 0 {
			<-woken
			continue
		}
		sent := make([]byte, n)
		if _, _, err := unix.Recvfrom(ends[1], sent, unix.MSG_WAITALL); err != nil {
			return nil, err
		}
		all = append(all, sent...)
	}
	return all, nil
}

func (r *rig) files(suffix string) []string {
	return slices.DeleteFunc(r.fs.Paths(), func(path string) bool { return !strings.HasSuffix(path, suffix) })
}

func (r *rig) contents(path string) []byte {
	r.t.Helper()
	data, err := disk.ReadFile(r.fs, path)
	if err != nil {
		r.t.Fatal(err)
	}
	return data
}

func (r *rig) replace(path string, data []byte) {
	r.t.Helper()
	if err := disk.Replace(r.fs, path, data); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) remove(paths ...string) {
	r.t.Helper()
	for _, path := range paths {
		if err := r.fs.Remove(path); err != nil {
			r.t.Fatal(err)
		}
	}
}

// gate holds back the calls that match, until it is opened.
type gate struct {
	reached signal
	opened  chan struct{}
}

func (r *rig) gate(op, suffix string) *gate {
	g := &gate{reached: newSignal(), opened: make(chan struct{})}
	r.fs.SetHook(func(c fakedisk.Call) error {
		if c.Op == op && strings.HasSuffix(c.Path, suffix) {
			g.reached.raise()
			<-g.opened
		}
		return nil
	})
	return g
}

func repeat(size, times int) []int { return slices.Repeat([]int{size}, times) }
