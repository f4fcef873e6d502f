package engine

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"penstock/engine/disk/fakedisk"
)

func failUnder(dir string) func(fakedisk.Call) error {
	return func(c fakedisk.Call) error {
		if strings.HasPrefix(c.Path, dir) {
			return syscall.EIO
		}
		return nil
	}
}

func TestOpenSaysWhichDirectoryFailedAndHow(t *testing.T) {
	r := withHistory(t, 1, twoDirs)
	r.stop()
	for name, c := range map[string]struct {
		harm    func(*rig)
		damaged bool
	}{
		"lost manifest":    {func(b *rig) { b.remove("/b/manifest/head") }, true},
		"damaged manifest": {func(b *rig) { b.fs.FlipBit("/b/manifest/head", 20) }, true},
		"lost journal": {func(b *rig) {
			for _, path := range b.files(".journal") {
				if strings.HasPrefix(path, "/b/") {
					b.remove(path)
				}
			}
		}, true},
		"failing device": {func(b *rig) { b.fs.SetHook(failUnder("/b")) }, false},
	} {
		b := r.branch(r.fs)
		b.opts.Dirs = r.opts.Dirs
		c.harm(b)
		if err, ok := errors.AsType[*DirError](b.open()); !ok || err.Dir != "/b" || err.Damaged != c.damaged {
			t.Errorf("%s: got %#v", name, err)
		}
	}
}

// The directory is idle, so only its measuring of the volume can meet the error.
func TestDirsDescribeTheirVolumesAndFailures(t *testing.T) {
	r := started(t, twoDirs)
	r.fs.SetHook(failUnder("/b"))
	r.eventually("the second has failed", func() bool { return errors.Is(r.engine.Dirs()[1].Err, ErrOffline) })
	if d := r.engine.Dirs()[0]; d.Path != "/a" || d.Err != nil || d.TotalBytes != 48<<20 || d.UsableBytes <= 0 || d.UsableBytes >= d.TotalBytes {
		t.Errorf("the first is %+v", d)
	}
}

func TestAStoreTicksOnlyWhileItIsBusy(t *testing.T) {
	r := started(t)
	r.produce(0, 100)
	r.confirmed()
	e, s := r.engine, r.engine.stores[0]
	e.cancel() // The test takes the place of its goroutines.
	e.workers.Wait()
	if s.tick(); s.tick() {
		t.Error("an idle store goes on ticking")
	}
	if r.append(0, 100); !s.tick() {
		t.Error("a store that takes appends stops ticking")
	}
	r.fs.SetCapacity(4 << 20)
	if s.tick(); !s.tick() {
		t.Error("a full store stops looking for room")
	}
}
