package faults

import (
	"path/filepath"
	"testing"

	"penstock/engine/disk"
	"penstock/tests/harness"
	mounts "penstock/tests/volume"
)

// volume is a file system for one broker.
type volume struct {
	*mounts.Volume
	t *testing.T
}

func newVolume(t *testing.T, kind string, size int64) *volume {
	t.Helper()
	return &volume{mounts.New(t, kind, size), t}
}

// logDirs is the setting that puts a broker on the volume.
func (v *volume) logDirs() string { return "log.dirs=" + filepath.Join(v.Dir, "data") }

// cutPower stops the file system under a running broker, dropping all that is not on the device, and brings both back.
func (v *volume) cutPower(b *harness.Broker) {
	v.t.Helper()
	v.ShutDown()
	b.Kill()
	v.Remount()
	b.Restart()
}

// fill gives every free block to a file that is not the broker's, and returns its path.
func (v *volume) fill() string {
	path := filepath.Join(v.Dir, "foreign")
	f, err := disk.OS.Open(path, disk.Write|disk.Create)
	check(v.t, err)
	defer f.Close()
	for size, step := int64(0), int64(64<<20); step >= disk.BlockSize; {
		if err := f.Allocate(size + step); disk.IsFull(err) {
			step /= 2
		} else {
			check(v.t, err)
			size += step
		}
	}
	return path
}
