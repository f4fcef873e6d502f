package quorum

import (
	"errors"
	"fmt"

	"github.com/hashicorp/raft"
)

var errNotFollowing = errors.New("this member does not follow in that term yet")

// install takes a leader's snapshot while Raft is stopped. Left to itself, Raft keeps a log that contradicts the
// snapshot, then refuses what follows it, and is sent the snapshot again for ever.
func (c *consensus) install(m *installation) (*raft.InstallSnapshotResponse, error) {
	c.replacing.Lock()
	defer c.replacing.Unlock()
	n := c.node.Load()
	term := n.raft.CurrentTerm()
	_, latest := c.snapshots.indexes()
	switch {
	case c.running.Err() != nil:
		return nil, ErrClosed
	case m.Term < term:
		return &raft.InstallSnapshotResponse{Term: term}, nil
	case m.Term > term || n.raft.State() != raft.Follower:
		return nil, errNotFollowing // The next heartbeat sees to that.
	case m.Index <= latest || c.store.holds(m.Index, m.IndexTerm):
		// The entries after it may have been acknowledged, so such a log must be kept.
		return &raft.InstallSnapshotResponse{Term: term, Success: true}, nil
	}
	if err := c.machine.restoreSnapshot(m.Snapshot); err != nil {
		return nil, fmt.Errorf("%w: %w", errMalformed, err)
	}

	err := n.halt()
	installed := err == nil && n.raft.CurrentTerm() == term // It may have stood for election just now.
	if installed {
		err = c.replaceLog(m)
	}
	if err == nil {
		err = c.startNode()
	}
	if err != nil {
		c.failInDirectory(fmt.Errorf("cannot install the controller's snapshot: %w", err))
		return nil, err
	}
	return &raft.InstallSnapshotResponse{Term: c.node.Load().raft.CurrentTerm(), Success: installed}, nil
}

// replaceLog leaves the snapshot and nothing else. After a crash, the note that it makes first tells start-up why
// the log does not lead up to the snapshot.
func (d *directory) replaceLog(m *installation) error {
	next := d.store.member
	next.Installing = m.Index
	if err := d.store.writeMember(next); err != nil {
		return err
	}
	meta := snapshotMeta(m.Index, m.IndexTerm, raft.DecodeConfiguration(m.Configuration), m.ConfigurationIndex)
	if err := d.snapshots.save(&meta, m.Snapshot, 1); err != nil {
		return err
	}
	return d.store.restartAt(standIn(&meta))
}

// standIn takes the place of a snapshot's last entry, so that the entry after it can be matched. It is never applied,
// and never sent, since the one before it is not in the log.
func standIn(snapshot *raft.SnapshotMeta) *raft.Log {
	return &raft.Log{Index: snapshot.Index, Term: snapshot.Term, Type: raft.LogNoop}
}

// finishInstallation completes replaceLog, if a crash came after the snapshot was saved.
func (c *contents) finishInstallation(snapshots *snapshots) {
	if len(snapshots.kept) == 0 || snapshots.kept[0].Index != c.member.Installing {
		return
	}
	snapshots.kept = snapshots.kept[:1]
	last := standIn(snapshots.kept[0])
	for _, e := range c.entries {
		if e.Index == last.Index && e.Term == last.Term {
			return
		}
	}
	if len(c.entries) > 0 && c.entries[0].Index > last.Index {
		return // It was finished, and the log has been trimmed since for a later snapshot that is now damaged.
	}
	c.entries, c.last, c.mended = []*raft.Log{last}, last.Index, true
}
