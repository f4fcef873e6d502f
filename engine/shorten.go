package engine

import (
	"errors"
	"slices"

	"penstock/engine/index"
	"penstock/engine/producer"
)

// edge is where a cut falls.
type edge struct {
	offset int64       // The log's new end.
	kept   int         // How many segments keep any bytes.
	inside index.Entry // Where the last of them now ends, if it loses some. Otherwise zero.
}

// shorten changes the log in memory, or after an error not at all. It stops a log that it finds damaged, and returns
// only the errors of the store.
func (c *cut) shorten() error {
	l := c.log
	if !c.restart && c.offset >= l.End() {
		return nil
	}
	l.mu.Lock()
	l.seal()
	l.mu.Unlock()
	_, _, err := l.save()
	if err == nil {
		err = c.shortenFinished()
	}
	if _, damage := errors.AsType[*CorruptError](err); damage {
		_ = l.stop(err)
		return nil
	}
	return err
}

// shortenFinished does all that can fail before it changes anything. Every segment is sealed and in its file.
func (c *cut) shortenFinished() error {
	l, budget := c.log, c.log.store.engine.producers
	l.mu.Lock()
	segments, snapshot := slices.Clone(l.segments), c.producers
	if !c.restart {
		snapshot = l.producers.AppendTo(nil)
	}
	l.mu.Unlock()

	var producers producer.Table
	defer producers.Clear(budget)
	if err := producers.Load(snapshot, budget); err != nil {
		return &CorruptError{Path: l.dir(), Err: err}
	}
	at, err := findEdge(segments, c.offset)
	if err != nil {
		return err
	}
	if c.lossy = c.offset < l.Committed(); c.lossy && at.inside.Position > 0 {
		if err := segments[at.kept-1].copyAside(at); err != nil {
			return err
		}
	}
	if c.restart {
		at = edge{offset: c.offset}
	} else if err := l.recallProducers(&producers, segments, at.offset); err != nil {
		return err
	}
	c.apply(at, &producers)
	return nil
}

// findEdge cuts at an offset, or before the batch that holds it.
func findEdge(segments []*segment, offset int64) (edge, error) {
	at := edge{offset: offset}
	for at.kept < len(segments) && segments[at.kept].base < offset {
		at.kept++
	}
	if at.kept == 0 || segments[at.kept-1].end <= offset {
		return at, nil
	}
	// Starting strictly below shows where the last kept batch ends, which a gap may put before the offset.
	c, from, err := segments[at.kept-1].scanDurable(func(e index.Entry) bool { return e.Offset < offset })
	if err != nil {
		return at, err
	}
	defer c.close()
	for at.inside = from; c.next() && c.header.BaseOffset() < offset; {
		if c.header.LastOffset() >= offset {
			return findEdge(segments, c.header.BaseOffset())
		}
		at.inside = index.Entry{Offset: c.offset, Position: c.at + int64(c.header.Size()),
			MaxTimestamp: max(at.inside.MaxTimestamp, c.header.MaxTimestamp())}
	}
	return at, c.err
}

// apply ends the log at an edge, and swaps its producers for the given ones.
func (c *cut) apply(at edge, producers *producer.Table) {
	l := c.log
	if at.offset < l.Origin() {
		c.dropped = l.store.reaper.disown(l, at.offset)
	}
	l.indexing.Lock()
	defer l.indexing.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.producers, *producers = *producers, l.producers

	dropped := slices.Clone(l.segments[at.kept:])
	l.segments = slices.Delete(l.segments, at.kept, len(l.segments))
	for _, s := range dropped {
		s.endAt(index.Entry{Offset: s.base})
	}
	c.dropped = append(c.dropped, dropped...)
	l.store.reaper.add(dropped)
	if at.inside.Position > 0 {
		l.segments[at.kept-1].endAt(at.inside)
	}

	start, committed := min(l.Start(), at.offset), min(l.Committed(), at.offset)
	if l.epochs.cut(at.offset); c.restart {
		l.epochs, start, committed = nil, at.offset, at.offset
	}
	l.start.Store(start)
	l.committed.Store(committed)
	l.durable.Store(at.offset)
	l.end.Store(at.offset)
	l.wantedStart = min(l.wantedStart, committed)
	l.version++
}

// endAt shortens a finished segment. Those who were reading beyond its new end get errCut.
// The caller holds the log's indexing and mu.
func (s *segment) endAt(end index.Entry) {
	s.tail.Reset(&s.log.store.engine.memory.pool, end.Position, nil)
	s.end, s.durableEnd, s.maxTimestamp = end.Offset, end.Offset, end.MaxTimestamp
	s.taken, s.durable, s.written, s.shedTo = end.Position, end.Position, end.Position, end.Position
	s.index.Cut(end)
	s.saved, s.shortened = false, true
}
