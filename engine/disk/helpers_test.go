package disk_test

import (
	"testing"

	"penstock/engine/disk"
	"penstock/engine/disk/fakedisk"
)

// atEveryCall runs work on many new volumes, ends each with stop just before one of its calls or after the last,
// and has check look at what is left.
func atEveryCall(t *testing.T, prepare, work func(disk.FS) error, stop func(*fakedisk.FS) *fakedisk.FS,
	check func(left *fakedisk.FS, finished bool)) {
	for seed := range uint64(50) {
		for fatal, finished := 1, false; !finished; fatal++ {
			fake, calls := fakedisk.New(seed), 0
			if err := prepare(fake); err != nil {
				t.Fatal(err)
			}
			fake.SetHook(func(fakedisk.Call) error {
				if calls++; calls == fatal {
					fake.Kill()
				}
				return nil
			})
			finished = work(fake) == nil
			check(stop(fake), finished)
		}
	}
}

func TestReplaceLeavesOldOrNew(t *testing.T) {
	before, after := noise(9000), noise(13_000)
	replace := func(data []byte) func(disk.FS) error {
		return func(fs disk.FS) error { return disk.Replace(fs, "/file", data) }
	}
	atEveryCall(t, replace(before), replace(after), (*fakedisk.FS).Crash, func(left *fakedisk.FS, finished bool) {
		v := volume{t, left, "/"}
		got, err := disk.ReadFile(left, "/file")
		v.ok(err)
		if finished || len(got) != len(before) {
			v.same(got, after)
		} else {
			v.same(got, before)
		}
	})
}

func TestMkdirAllFinishesWhatAKilledProcessBegan(t *testing.T) {
	nothing := func(disk.FS) error { return nil }
	mkdirAll := func(fs disk.FS) error { return disk.MkdirAll(fs, "/a/b/c") }
	atEveryCall(t, nothing, mkdirAll, (*fakedisk.FS).Kill, func(left *fakedisk.FS, _ bool) {
		v := volume{t, left, "/"}
		v.ok(mkdirAll(left))
		_, err := left.Crash().List("/a/b/c")
		v.ok(err)
	})
}
