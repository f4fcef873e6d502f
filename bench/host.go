package bench

import (
	"fmt"
	"time"
)

// Volume is the file system that a broker's data is on.
type Volume struct {
	Device     string `json:"device"`
	FileSystem string `json:"fileSystem"`
	FreeBytes  int64  `json:"freeBytes"`
}

// inMemory reports whether a sync there does nothing.
func (v Volume) inMemory() bool {
	return v.FileSystem == "tmpfs" || v.FileSystem == "ramfs" || v.FileSystem == "devtmpfs"
}

// require fails unless there is room for so many bytes of logs, and beside them for the reserve and the nodes' journals.
func (v Volume) require(logBytes float64, nodes int) error {
	const reserve = 1.5e9 // Journals grow with their traffic, so more nodes than replicas need no more.
	if need := logBytes + reserve*float64(min(nodes, mostCopies)); need > float64(v.FreeBytes) {
		return fmt.Errorf("the run needs about %.1f GB and %s has %.1f GB free; choose another --data-dir, or a shorter or slower run",
			need/1e9, v.Device, float64(v.FreeBytes)/1e9)
	}
	return nil
}

// usage is what a process has used so far. It is zero where the system does not say.
type usage struct {
	at           time.Time
	cpu          time.Duration
	rss, peakRSS int64
}

// coresSince returns the mean number of cores that the process kept busy.
func (u usage) coresSince(before usage) float64 {
	if !u.at.After(before.at) {
		return 0
	}
	return float64(u.cpu-before.cpu) / float64(u.at.Sub(before.at))
}
