package broker

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"penstock/broker/config"
	"penstock/engine/disk"
)

// claimDirectories makes the node's directories its own. If one of them is refused on inspection, none has been touched.
// A node of a cluster goes on without a log directory that fails, as long as it has another.
func (n *Node) claimDirectories() (*layout, error) {
	if err := checkDistinct(pathsOf(n.config)); err != nil {
		return nil, err
	}
	usable, locked := *n.config, map[string]bool{}
	for {
		l, err := n.claim(&usable, locked)
		failure, ok := errors.AsType[*unusableError](err)
		if !ok || usable.Alone() || !usable.Broker || !dropLogDir(&usable, failure.path) {
			return l, err
		}
		n.warnLeftOut(failure.path, failure.err)
	}
}

// dropLogDir takes a log directory and its journal's out of cfg, given either, unless they are the last.
func dropLogDir(cfg *config.Config, path string) bool {
	i := max(slices.Index(cfg.LogDirs, path), slices.Index(cfg.JournalDirs, path))
	if i < 0 || len(cfg.LogDirs) == 1 {
		return false
	}
	cfg.LogDirs = slices.Delete(slices.Clone(cfg.LogDirs), i, i+1)
	if len(cfg.JournalDirs) > 0 {
		cfg.JournalDirs = slices.Delete(slices.Clone(cfg.JournalDirs), i, i+1)
	}
	return true
}

func (n *Node) claim(cfg *config.Config, locked map[string]bool) (*layout, error) {
	unlocked, err := inspect(disk.OS, cfg)
	if err != nil {
		return nil, err
	}
	if err := unlocked.create(); err != nil {
		return nil, err
	}
	for _, d := range unlocked.all {
		if !locked[d.path] {
			if err := n.lock(d.path); err != nil {
				return nil, err
			}
			locked[d.path] = true
		}
	}
	l, err := inspect(disk.OS, cfg) // Another broker may have run between the first look and the locks.
	if err != nil {
		return nil, err
	}
	return l, l.save()
}

func (n *Node) lock(path string) error {
	lock, err := disk.Lock(path)
	if errors.Is(err, disk.ErrLocked) {
		return err
	} else if err != nil {
		return unusable(path, err)
	}
	n.onClose(lock.Close)
	if isInMemory(path) {
		n.logger.Warn("this directory is in memory, so nothing in it survives a reboot; put it on a disk", "directory", path)
	}
	return nil
}

// checkDistinct refuses a directory that is named twice, or lies inside another, also by way of a symbolic link.
func checkDistinct(paths []string) error {
	resolved := make([]string, len(paths))
	for i, path := range paths {
		resolved[i] = strings.TrimSuffix(resolve(path), "/") + "/"
		for j, other := range resolved[:i] {
			if resolved[i] == other {
				return fmt.Errorf("%s and %s are the same directory; name it once", paths[j], path)
			}
			if strings.HasPrefix(resolved[i], other) || strings.HasPrefix(other, resolved[i]) {
				return fmt.Errorf("one of the directories %s and %s is inside the other; put them side by side", paths[j], path)
			}
		}
	}
	return nil
}

// resolve follows the symbolic links in as much of an absolute path as exists.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	parent := filepath.Dir(path)
	if parent == path {
		return path
	}
	return filepath.Join(resolve(parent), filepath.Base(path))
}
