package config

import (
	"path/filepath"
	"strings"
)

func (l *loader) directories(c *Config) {
	logDirs := "log.dir"
	if _, ok := l.settings["log.dirs"]; ok {
		logDirs = "log.dirs"
	}
	if c.LogDirs = l.absolute(logDirs, l.list(logDirs)); len(c.LogDirs) == 0 {
		l.reject(l.at(logDirs), "name at least one directory")
	}
	const journalDirs = "penstock.journal.dirs"
	c.JournalDirs = l.absolute(journalDirs, l.list(journalDirs))
	if len(c.JournalDirs) > 0 && len(c.JournalDirs) != len(c.LogDirs) {
		l.reject(l.at(journalDirs), "name one directory for each of the %d in %s, or none", len(c.LogDirs), logDirs)
	}
	if dir := l.text("metadata.log.dir"); dir != "" {
		c.MetadataDir = l.absolute("metadata.log.dir", []string{dir})[0]
	}
}

// absolute resolves a key's paths, and warns if a file puts one where the system clears up.
func (l *loader) absolute(key string, paths []string) []string {
	s := l.at(key)
	for i, path := range paths {
		dir, err := filepath.Abs(path)
		switch {
		case err != nil:
			l.reject(s, "%v; use an absolute path", err)
		case strings.HasPrefix(path, "~"):
			l.reject(s, "only a shell expands ~; write the path in full")
		case s.origin != overrideOrigin && isTemporary(path):
			l.warn(s, "puts data in %s, which the system may empty at any restart; choose a lasting directory", dir)
		}
		paths[i] = dir
	}
	return paths
}

func isTemporary(path string) bool {
	path = filepath.Clean(path) + "/"
	return strings.HasPrefix(path, "/tmp/") || strings.HasPrefix(path, "/var/tmp/") || strings.HasPrefix(path, "/private/tmp/")
}
