package broker

import (
	"path/filepath"
	"testing"

	"penstock/engine/disk"
	"penstock/engine/disk/fakedisk"
	"penstock/replication/metadata"
)

// Power is cut at each call. Whatever is left, either nothing has moved or the loss shows, and no file is gone.
func TestSettingAsideSurvivesCrashes(t *testing.T) {
	cfg := configured(t, "log.dirs=/logs", "penstock.journal.dirs=/journals")
	contents := map[string]string{"manifest/head": "/logs", "orders-0.1/0.log": "/logs", "journal/1.journal": "/journals"}
	for n, cut := 0, true; cut; n++ {
		c, files := &cluster{id: "c"}, fakedisk.New(uint64(n))
		must(t, c.start(files, cfg))
		for name, dir := range contents {
			put(t, files, filepath.Join(dir, name), nil)
		}
		l, err := inspect(files, cfg)
		must(t, err)

		var left *fakedisk.FS
		calls := 0
		files.SetHook(func(fakedisk.Call) error {
			if calls++; calls == n+1 {
				left = files.Crash()
			}
			return nil
		})
		_, err = l.setAside(l.logs[0])
		if cut = left != nil; !cut {
			must(t, err)
			left = files.Crash()
		}

		l, err = inspect(left, cfg)
		must(t, err)
		e := l.evidence(metadata.Footprint{Epoch: 1, Directories: c.directories}, "boot")
		for name, dir := range contents {
			_, inPlace := disk.ReadFile(left, filepath.Join(dir, name))
			_, aside := disk.ReadFile(left, filepath.Join(dir, c.directories[0]+asideSuffix, name))
			switch moved := inPlace != nil; {
			case moved && aside != nil:
				t.Fatalf("cut at call %d: %s is gone", n, name)
			case moved && (e.loss == "" || e.intact["/logs"]):
				t.Fatalf("cut at call %d: %s has moved, and the evidence is %+v", n, name, e)
			case !moved && !cut:
				t.Fatalf("%s was not moved", name)
			}
		}
	}
}
