package broker

import (
	"crypto/rand"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"penstock/engine/disk"
)

const asideSuffix = ".aside"

// staying are the entries of a directory that are no part of its logs.
var staying = []string{identityFile, "penstock.lock", metadataFolder, "ballast", "lost+found"}

// setAside empties a log directory and its journal's into a folder in each, and returns the first of those.
//
// Both get new ids before anything moves. From then on the loss shows, whatever a crash leaves: the old ids are
// missing, and what has not been moved is in a directory with no epoch. If that is damaged too, it is set aside again.
func (l *layout) setAside(d *directory) (folder string, err error) {
	name := d.stored.directory + asideSuffix
	for _, d := range d.withJournal() {
		if err := disk.MkdirAll(l.files, filepath.Join(d.path, name)); err != nil {
			return "", err
		}
		if err := disk.Replace(l.files, filepath.Join(d.path, name, identityFile), d.stored.encode()); err != nil {
			return "", err
		}
		d.wanted.directory, d.wanted.epoch = rand.Text(), 0
		if err := l.write(d); err != nil {
			return "", err
		}
	}
	for _, d := range d.withJournal() {
		if err := moveContents(l.files, d.path, filepath.Join(d.path, name)); err != nil {
			return "", err
		}
	}
	return filepath.Join(d.path, name), nil
}

func moveContents(files disk.FS, from, to string) error {
	entries, err := files.List(from)
	for _, entry := range entries {
		if err == nil && !slices.Contains(staying, entry.Name) && !strings.HasSuffix(entry.Name, asideSuffix) {
			err = files.Rename(filepath.Join(from, entry.Name), filepath.Join(to, entry.Name))
		}
	}
	return errors.Join(err, files.SyncDir(to), files.SyncDir(from))
}
