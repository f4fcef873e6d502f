package engine

import (
	"cmp"
	"fmt"
	"slices"
)

// A log may be made again, in any directory, before the deletion of the last one is on disk. A crash then leaves both.
// So the new one takes over the old one's lineage, with a higher serial, and recovery keeps the last of a lineage.

// makeLog adds a log to a store. The caller holds mu.
func (e *Engine) makeLog(s *store, id LogID, topic string) *Log {
	departed := e.departed[id]
	for _, old := range departed {
		s.useSerial(old.serial)
	}
	serial := s.serials.Add(1)
	lineage := s.secret + serial
	if len(departed) > 0 {
		lineage = departed[0].lineage
	}
	return s.addLog(serial, lineage, id, topic)
}

// depart notes that a log is deleted, but could still be recovered.
func (e *Engine) depart(l *Log) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.logs[l.id] == l {
		delete(e.logs, l.id)
	}
	if !slices.Contains(e.departed[l.id], l) {
		e.departed[l.id] = append(e.departed[l.id], l)
	}
}

// forget notes that no trace of some logs is left on disk.
func (e *Engine) forget(gone []*Log) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, l := range gone {
		if e.departed[l.id] = slices.DeleteFunc(e.departed[l.id], func(other *Log) bool { return other == l }); len(e.departed[l.id]) == 0 {
			delete(e.departed, l.id)
		}
	}
}

// adoptRecovered keeps the last log of each id. The others are set aside, as nothing says how they were to go.
func (e *Engine) adoptRecovered() error {
	var logs []*Log
	for _, s := range e.stores {
		logs = append(logs, s.allLogs()...)
	}
	slices.SortFunc(logs, func(a, b *Log) int { return cmp.Compare(b.serial, a.serial) })
	newest := map[LogID]*Log{}
	for _, l := range logs {
		if l.deleted() {
			e.depart(l)
		}
		switch later := newest[l.id]; {
		case later != nil && (later.store == l.store || later.lineage == l.lineage && later.serial > l.serial):
			if !l.deleted() {
				l.SetAside()
			}
		case l.deleted():
			if later == nil {
				newest[l.id] = l
			}
		case e.logs[l.id] != nil:
			return fmt.Errorf("%s and %s hold the same partition; take the stale directory out of log.dirs", e.logs[l.id].dir(), l.dir())
		default:
			newest[l.id], e.logs[l.id] = l, l
		}
	}
	return nil
}
