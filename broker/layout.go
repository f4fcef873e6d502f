package broker

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"penstock/broker/config"
	"penstock/engine/disk"
)

// metadataFolder is where Raft keeps its files, in one of the node's directories.
const metadataFolder = "metadata"

// directory is one that the configuration names.
type directory struct {
	path        string
	stored      identity // What its file says. Zero if it has none.
	wanted      identity // What its file should say.
	hasMetadata bool
	journal     *directory // Of a log directory, if penstock.journal.dirs gives it one.
}

func (d *directory) withJournal() []*directory {
	if d.journal == nil {
		return []*directory{d}
	}
	return []*directory{d, d.journal}
}

// layout is a node's directories, found to belong together.
//
// A new directory is claimed in two steps, so that a crash at any point leaves a state that the next start accepts.
// It gets its id before the node registers, or the metadata could list an id that no directory has. It gets the
// cluster's id after that, or it could name a cluster whose metadata was never written.
type layout struct {
	files    disk.FS
	all      []*directory
	logs     []*directory
	metadata *directory // It may be one of the others. Nil on a node that is only a broker.
	cluster  string     // Empty if no directory has joined one.
	stamped  bool       // By this start.
}

// inspect reads the directories, which must be distinct, and says what stands in the way of using them. It changes nothing.
func inspect(files disk.FS, cfg *config.Config) (*layout, error) {
	l := &layout{files: files}
	for _, path := range pathsOf(cfg) {
		d, err := readDirectory(files, path)
		if err != nil {
			return nil, err
		}
		if err := l.add(d, cfg.NodeID); err != nil {
			return nil, err
		}
	}
	if cfg.Broker {
		l.logs = slices.Clone(l.all[:len(cfg.LogDirs)])
		for i := range cfg.JournalDirs {
			l.logs[i].journal = l.all[len(l.logs)+i]
		}
	}
	if !cfg.Controller {
		return l, nil
	}
	return l, l.findMetadata(cfg.MetadataDir, isOnlyVoter(cfg))
}

func isOnlyVoter(cfg *config.Config) bool {
	return cfg.Alone() || len(cfg.Voters) == 1 && cfg.Voters[0].Node == cfg.NodeID
}

// pathsOf lists the log directories, the journals', and then the metadata's unless it is among those.
func pathsOf(cfg *config.Config) []string {
	if !cfg.Broker && cfg.MetadataDir != "" {
		return []string{cfg.MetadataDir}
	}
	paths := slices.Concat(cfg.LogDirs, cfg.JournalDirs)
	if cfg.Controller && cfg.MetadataDir != "" && !slices.Contains(paths, cfg.MetadataDir) {
		paths = append(paths, cfg.MetadataDir)
	}
	return paths
}

func readDirectory(files disk.FS, path string) (*directory, error) {
	d := &directory{path: path}
	entries, err := files.List(path)
	if errors.Is(err, fs.ErrNotExist) {
		return d, nil
	} else if err != nil {
		return nil, unusable(path, err)
	}
	if err := refuseKafkaData(files, path, entries); err != nil {
		return nil, err
	}
	d.hasMetadata = slices.ContainsFunc(entries, func(e disk.Entry) bool { return e.Name == metadataFolder })
	d.stored, err = readIdentity(files, path)
	return d, err
}

// unusableError is a call that failed on a directory, as opposed to something wrong that was found in it.
type unusableError struct {
	path string
	err  error
}

func unusable(path string, err error) error { return &unusableError{path: path, err: err} }

func (e *unusableError) Unwrap() error { return e.err }

func (e *unusableError) Error() string {
	return fmt.Sprintf("cannot use directory %s: %v; name one that this user may write to", e.path, e.err)
}

func (l *layout) add(d *directory, node int32) error {
	isNew := d.stored == identity{}
	if !isNew && d.stored.node != node {
		return fmt.Errorf("directory %s belongs to node %d, and this is node %d; set node.id=%[2]d, or use another directory",
			d.path, d.stored.node, node)
	}
	for _, other := range l.all {
		if d.stored.cluster != "" && other.stored.cluster != "" && d.stored.cluster != other.stored.cluster {
			return fmt.Errorf("directory %s belongs to cluster %s, and %s to cluster %s; list only those of one cluster",
				other.path, other.stored.cluster, d.path, d.stored.cluster)
		}
		if !isNew && d.stored.directory == other.stored.directory {
			return fmt.Errorf("directories %s and %s have the same id, so one is a copy; list only the current one", other.path, d.path)
		}
	}
	d.wanted = d.stored
	d.wanted.node, d.wanted.directory = node, cmp.Or(d.stored.directory, rand.Text())
	l.cluster = cmp.Or(l.cluster, d.stored.cluster)
	l.all = append(l.all, d)
	return nil
}

// findMetadata looks for the metadata wherever it is, so that the order of log.dirs may change. Where it has gone
// missing, only other controllers can supply it: a new one would be mistaken for it once the real one is back.
func (l *layout) findMetadata(configured string, onlyVoter bool) error {
	l.metadata = l.all[0]
	var found []*directory
	for _, d := range l.all {
		if d.path == configured {
			l.metadata = d
		}
		if d.hasMetadata {
			found = append(found, d)
		}
	}
	switch {
	case configured != "" && l.metadata.hasMetadata:
	case configured != "" && len(found) > 0:
		return fmt.Errorf("metadata.log.dir is %s, but the metadata is in %s; move the folder %q over, or remove the setting",
			configured, found[0].path, metadataFolder)
	case len(found) > 1:
		return fmt.Errorf("both %s and %s have a folder %q; set metadata.log.dir to the current one", found[0].path, found[1].path, metadataFolder)
	case len(found) == 1:
		l.metadata = found[0]
	case l.cluster != "" && onlyVoter:
		return fmt.Errorf("the metadata of cluster %s is missing: none of %q has a folder %q; "+
			"mount or restore it, or point metadata.log.dir at the directory that has it", l.cluster, l.paths(), metadataFolder)
	}
	return nil
}

// create makes the directories that are missing.
func (l *layout) create() error {
	for _, d := range l.all {
		if err := disk.MkdirAll(l.files, d.path); err != nil {
			return unusable(d.path, err)
		}
	}
	return nil
}

// save is the first step of a claim, and comes before the node registers.
func (l *layout) save() error {
	for _, d := range l.all {
		if d.stored != d.wanted {
			if err := l.write(d); err != nil {
				return err
			}
		} else if err := l.files.SyncDir(d.path); err != nil { // A process may have died between a rename and this.
			return unusable(d.path, err)
		}
	}
	return nil
}

func (l *layout) write(d *directory) error {
	if err := disk.Replace(l.files, filepath.Join(d.path, identityFile), d.wanted.encode()); err != nil {
		return unusable(d.path, err)
	}
	d.stored = d.wanted
	return nil
}

// update makes a change to every identity, and writes those that it affects.
func (l *layout) update(change func(*identity)) error {
	for _, d := range l.all {
		if change(&d.wanted); d.stored != d.wanted {
			if err := l.write(d); err != nil {
				return err
			}
		}
	}
	return nil
}

// join is the second step of a claim, on a node that is only a controller.
func (l *layout) join(cluster string) error {
	return l.update(func(id *identity) { id.cluster = cluster })
}

// stamp is that step on a broker, and is taken at every start, before the first write to a log.
func (l *layout) stamp(cluster string, epoch int64, unsynced string) error {
	err := l.update(func(id *identity) { id.cluster, id.epoch, id.unsynced = cluster, epoch, unsynced })
	l.cluster, l.stamped = cluster, err == nil
	return err
}

// markSynced follows a clean stop. A mark that this start has not yet acted on stays for the next.
func (l *layout) markSynced() error {
	if !l.stamped {
		return nil
	}
	return l.update(func(id *identity) { id.unsynced = "" })
}

// log returns the log directory with a path.
func (l *layout) log(path string) *directory {
	return l.logs[slices.IndexFunc(l.logs, func(d *directory) bool { return d.path == path })]
}

// leaveOut goes on without a log directory and its journal's. They keep their epoch, and so are not trusted again.
func (l *layout) leaveOut(d *directory) {
	gone := func(other *directory) bool { return slices.Contains(d.withJournal(), other) }
	l.all, l.logs = slices.DeleteFunc(l.all, gone), slices.DeleteFunc(l.logs, gone)
}

func (l *layout) hasNewcomer() bool {
	return slices.ContainsFunc(l.all, func(d *directory) bool { return d.stored.cluster == "" })
}

func (l *layout) metadataPath() string { return filepath.Join(l.metadata.path, metadataFolder) }

// logIDs lists the directories that hold records, which the journals' do too.
func (l *layout) logIDs() []string {
	var ids []string
	for _, log := range l.logs {
		for _, d := range log.withJournal() {
			ids = append(ids, d.wanted.directory)
		}
	}
	return ids
}

func (l *layout) paths() []string {
	var paths []string
	for _, d := range l.all {
		paths = append(paths, d.path)
	}
	return paths
}
