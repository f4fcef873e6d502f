package faults

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"penstock/engine/disk"
	"penstock/tests/harness"
)

// volume is a real file system in an image file, mounted through a loop device that goes away with the mount.
type volume struct {
	t          *testing.T
	image, dir string
	mounted    bool
}

var formatCommands = map[string][]string{
	// Blocks as on a large volume, and none kept back for root, as whom the broker runs here.
	"ext4": {"mkfs.ext4", "-q", "-b", "4096", "-m", "0"},
	"xfs":  {"mkfs.xfs", "-q"},
}

// newVolume skips the test on a machine that cannot mount one.
func newVolume(t *testing.T, kind string, size int64) *volume {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("mounting a loop device needs root")
	}
	format := formatCommands[kind]
	if _, err := exec.LookPath(format[0]); err != nil {
		t.Skip(err)
	}
	root, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	v := &volume{t: t, image: filepath.Join(root, "image"), dir: filepath.Join(root, "mount")}
	check(t, os.Mkdir(v.dir, 0o700))
	check(t, os.WriteFile(v.image, nil, 0o600))
	check(t, os.Truncate(v.image, size))
	check(t, run(append(format, v.image)...))
	if err := v.mount(); err != nil {
		t.Skipf("this machine cannot mount %s on a loop device: %v", kind, err)
	}
	t.Cleanup(v.unmount)
	return v
}

func run(command ...string) error {
	if output, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", command[0], err, output)
	}
	return nil
}

// logDirs is the setting that puts a broker on the volume.
func (v *volume) logDirs() string { return "log.dirs=" + filepath.Join(v.dir, "data") }

func (v *volume) mount() error {
	err := run("mount", "-o", "loop", v.image, v.dir)
	v.mounted = err == nil
	return err
}

func (v *volume) unmount() {
	if v.mounted {
		check(v.t, unix.Unmount(v.dir, 0))
		v.mounted = false
	}
}

// cutPower stops the file system under a running broker, dropping all that is not on the device, and brings both back.
func (v *volume) cutPower(b *harness.Broker) {
	v.t.Helper()
	v.shutDown()
	b.Kill()
	v.unmount()
	check(v.t, v.mount())
	b.Restart()
}

func (v *volume) shutDown() {
	const (
		shutdown   = 0x8004587D // EXT4_IOC_SHUTDOWN, which XFS has too.
		noLogFlush = 2
	)
	root, err := os.Open(v.dir)
	check(v.t, err)
	defer root.Close()

	// Were nothing mounted there, the call would stop the machine's own file system.
	var stat unix.Stat_t
	check(v.t, unix.Fstat(int(root.Fd()), &stat))
	backing, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/loop/backing_file", unix.Major(stat.Dev), unix.Minor(stat.Dev)))
	if err != nil || strings.TrimSpace(string(backing)) != v.image {
		v.t.Fatalf("%s is not on the loop device of %s: %q, %v", v.dir, v.image, backing, err)
	}
	check(v.t, unix.IoctlSetPointerInt(int(root.Fd()), shutdown, noLogFlush))
}

// fill gives every free block to a file that is not the broker's, and returns its path.
func (v *volume) fill() string {
	path := filepath.Join(v.dir, "foreign")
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
