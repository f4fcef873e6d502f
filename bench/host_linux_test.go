package bench

import (
	"os"
	"syscall"
	"testing"
	"time"
)

func TestFindMount(t *testing.T) {
	const mounts = `/dev/sda1 / ext4 rw 0 0
tmpfs /run tmpfs rw 0 0
/dev/sdb /mnt/fast\040disk xfs rw 0 0
/dev/sdc /srv xfs rw 0 0
none /srv ramfs rw 0 0
`
	for path, want := range map[string]Volume{
		"/":                {Device: "/dev/sda1", FileSystem: "ext4"},
		"/running":         {Device: "/dev/sda1", FileSystem: "ext4"},
		"/run":             {Device: "tmpfs", FileSystem: "tmpfs"},
		"/mnt/fast disk/a": {Device: "/dev/sdb", FileSystem: "xfs"},
		"/srv/a":           {Device: "none", FileSystem: "ramfs"},
	} {
		if got := findMount(mounts, path); got != want {
			t.Errorf("%s is on %+v, want %+v", path, got, want)
		}
	}
}

func TestUsageAgreesWithGetrusage(t *testing.T) {
	cpu := func() time.Duration {
		var u syscall.Rusage
		must(t, syscall.Getrusage(syscall.RUSAGE_SELF, &u))
		return time.Duration(u.Utime.Nano() + u.Stime.Nano())
	}
	const slack = 20 * time.Millisecond // Threads that are running are accounted for at the next tick.
	before, u, after := cpu(), usageOf(os.Getpid()), cpu()
	if u.cpu == 0 || u.cpu < before-slack || u.cpu > after+slack || u.rss < 1<<20 || u.peakRSS < u.rss {
		t.Errorf("%+v, between %v and %v", u, before, after)
	}
}
