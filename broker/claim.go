package broker

import (
	"fmt"
	"path/filepath"
	"strings"

	"penstock/engine/disk"
)

// claimDirectories makes the node's directories its own. If one of them is refused on inspection, none has been touched.
func (n *Node) claimDirectories() (*layout, error) {
	if err := checkDistinct(pathsOf(n.config)); err != nil {
		return nil, err
	}
	unlocked, err := inspect(disk.OS, n.config)
	if err != nil {
		return nil, err
	}
	if err := unlocked.create(); err != nil {
		return nil, err
	}
	for _, d := range unlocked.all {
		lock, err := disk.Lock(d.path)
		if err != nil {
			return nil, err
		}
		n.onClose(lock.Close)
		if isInMemory(d.path) {
			n.logger.Warn("this directory is in memory, so nothing in it survives a reboot; put it on a disk", "directory", d.path)
		}
	}
	l, err := inspect(disk.OS, n.config) // Another broker may have run between the first look and the locks.
	if err != nil {
		return nil, err
	}
	return l, l.save()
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
