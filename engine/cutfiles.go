package engine

import (
	"errors"
	"fmt"
	"path/filepath"

	"penstock/engine/disk"
)

// asidePath names the file for what a lossy cut takes from the segment, from an offset on. The id keeps one cut from
// overwriting what another kept.
func (s *segment) asidePath(offset int64) string {
	return filepath.Join(s.log.dir(), fmt.Sprintf("%020d%s.%d%s", offset, logSuffix, s.id, asideSuffix))
}

// copyAside durably copies the batches beyond an edge, since the next start trims them from the segment's own file.
func (s *segment) copyAside(at edge) error {
	st, path := s.log.store, s.asidePath(at.offset)
	f, err := st.fs.Open(path, disk.Write|disk.Create)
	if err != nil {
		return err
	}
	from, size, buf := at.inside.Position, s.size(), make([]byte, maxReadBytes)
	for position := from; position < size && err == nil; position += maxReadBytes {
		piece := buf[:min(size-position, maxReadBytes)]
		if err = s.readAt(piece, position, true); err == nil {
			err = f.WriteAt([][]byte{piece}, position-from)
		}
	}
	if err == nil {
		err = disk.Sync(f)
	}
	if err = errors.Join(err, f.Close()); err != nil {
		_ = st.fs.Remove(path) // Only to give its space back.
		return err
	}
	return st.fs.SyncDir(s.log.dir())
}

// removeFiles follows the cut's commit, and comes before any append that could make a segment of the same name.
// If a crash prevents it, the next start finds the files as strays.
func (c *cut) removeFiles() error {
	st := c.log.store
	if len(c.dropped) == 0 {
		return nil
	}
	for _, s := range c.dropped {
		var err error
		if c.lossy {
			err = st.fs.Rename(s.path(logSuffix), s.asidePath(s.base))
		} else {
			err = st.fs.Remove(s.path(logSuffix))
		}
		if err = errors.Join(ignoreMissing(err), st.removeIfThere(s.path(indexSuffix))); err != nil {
			return err
		}
	}
	return ignoreMissing(st.fs.SyncDir(c.log.dir()))
}
