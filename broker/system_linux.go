package broker

import (
	"cmp"
	"crypto/rand"
	"math"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// isInMemory reports whether a directory's file system has no device behind it.
func isInMemory(dir string) bool {
	var stat unix.Statfs_t
	return unix.Statfs(dir, &stat) == nil && (stat.Type == unix.TMPFS_MAGIC || uint32(stat.Type) == unix.RAMFS_MAGIC)
}

// mappingLimit is the most memory mappings that a process may have.
func mappingLimit() int {
	text, err := os.ReadFile("/proc/sys/vm/max_map_count")
	if err != nil {
		return math.MaxInt
	}
	limit, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return math.MaxInt
	}
	return limit
}

// bootID changes when the machine restarts. If it cannot be read, every start counts as a new boot.
func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return cmp.Or(strings.TrimSpace(string(id)), rand.Text())
}
