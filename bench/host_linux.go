package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// childAttributes keep a terminal's Ctrl-C from the broker, and end it with us even if we are killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

func volumeOf(dir string) (Volume, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return Volume{}, err
	}
	path, err := filepath.Abs(dir)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return Volume{}, err
	}
	mounts, err := os.ReadFile("/proc/self/mounts")
	if err != nil {
		return Volume{}, err
	}
	v := findMount(string(mounts), path)
	v.FreeBytes = int64(stat.Bavail) * int64(stat.Bsize) //nolint:unconvert // Bsize has 32 bits on some systems.
	var system unix.Sysinfo_t
	if v.FileSystem == "ramfs" && unix.Sysinfo(&system) == nil { // It has no size but that of memory.
		v.FreeBytes = int64(system.Freeram) * int64(system.Unit)
	}
	return v, nil
}

// findMount picks, from a table in the format of fstab, the innermost mount that holds path. Of two at the same place,
// the later hides the earlier.
func findMount(mounts, path string) (v Volume) {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace
	longest := 0
	for line := range strings.Lines(mounts) {
		fields := strings.Fields(line)
		if len(fields) < 3 {
			continue
		}
		point := strings.TrimSuffix(unescape(fields[1]), "/") + "/"
		if len(point) >= longest && strings.HasPrefix(path+"/", point) {
			v, longest = Volume{Device: unescape(fields[0]), FileSystem: fields[2]}, len(point)
		}
	}
	return v
}

func usageOf(pid int) usage {
	// The clock that counts the CPU time of all of a process's threads, as clock_getcpuclockid(3) names it.
	var cpu unix.Timespec
	if unix.ClockGettime(int32(^pid<<3|2), &cpu) != nil {
		return usage{}
	}
	u := usage{at: time.Now(), cpu: time.Duration(cpu.Nano())}
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // Without it, memory stays unknown.
	for line := range strings.Lines(string(status)) {
		key, value, _ := strings.Cut(strings.TrimSuffix(line, " kB\n"), ":")
		kib, _ := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
		switch key {
		case "VmRSS":
			u.rss = kib << 10
		case "VmHWM":
			u.peakRSS = kib << 10
		}
	}
	return u
}
