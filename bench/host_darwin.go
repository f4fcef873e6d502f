package bench

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// childAttributes keep a terminal's Ctrl-C from the broker.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func volumeOf(dir string) (Volume, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return Volume{}, err
	}
	return Volume{
		Device:     unix.ByteSliceToString(stat.Mntfromname[:]),
		FileSystem: unix.ByteSliceToString(stat.Fstypename[:]),
		FreeBytes:  int64(stat.Bavail) * int64(stat.Bsize),
	}, nil
}

// usageOf knows nothing here: macOS describes another process only through its C library.
func usageOf(int) usage { return usage{} }
