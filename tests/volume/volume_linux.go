package volume

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// Volume is a real file system in an image file, mounted through a loop device that goes away with the mount.
type Volume struct {
	Dir string // Where it is mounted.

	t       testing.TB
	image   string
	mounted bool
}

var formatCommands = map[string][]string{
	// Blocks as on a large volume, and none kept back for root, as whom the broker runs here.
	"ext4": {"mkfs.ext4", "-q", "-b", "4096", "-m", "0"},
	"xfs":  {"mkfs.xfs", "-q"},
}

// New mounts an empty "ext4" or "xfs" until the test ends. It skips the test on a machine that cannot mount one.
func New(t testing.TB, kind string, size int64) *Volume {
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
	v := &Volume{t: t, image: filepath.Join(root, "image"), Dir: filepath.Join(root, "mount")}
	check(t, os.Mkdir(v.Dir, 0o700))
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

func (v *Volume) mount() error {
	err := run("mount", "-o", "loop", v.image, v.Dir)
	v.mounted = err == nil
	return err
}

func (v *Volume) unmount() {
	if v.mounted {
		check(v.t, unix.Unmount(v.Dir, 0))
		v.mounted = false
	}
}

// Remount brings the file system back after [Volume.ShutDown]. No process may have a file open in it.
func (v *Volume) Remount() {
	v.t.Helper()
	v.unmount()
	check(v.t, v.mount())
}

// ShutDown stops the file system under whatever uses it, and drops all that is not on the device, as a power cut does.
func (v *Volume) ShutDown() {
	const (
		shutdown   = 0x8004587D // EXT4_IOC_SHUTDOWN, which XFS has too.
		noLogFlush = 2
	)
	root, err := os.Open(v.Dir)
	check(v.t, err)
	defer root.Close()

	// Were nothing mounted there, the call would stop the machine's own file system.
	var stat unix.Stat_t
	check(v.t, unix.Fstat(int(root.Fd()), &stat))
	backing, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/loop/backing_file", unix.Major(stat.Dev), unix.Minor(stat.Dev)))
	if err != nil || strings.TrimSpace(string(backing)) != v.image {
		v.t.Fatalf("%s is not on the loop device of %s: %q, %v", v.Dir, v.image, backing, err)
	}
	check(v.t, unix.IoctlSetPointerInt(int(root.Fd()), shutdown, noLogFlush))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
