package broker

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"penstock/broker/config"
	"penstock/engine/disk"
	"penstock/engine/disk/fakedisk"
)

func configured(t *testing.T, settings ...string) *config.Config {
	t.Helper()
	cfg, _, err := config.Load("", settings)
	must(t, err)
	return cfg
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v; want an error with %q", err, want)
	}
}

func put(t *testing.T, files disk.FS, path string, data []byte) {
	t.Helper()
	must(t, disk.MkdirAll(files, filepath.Dir(path)))
	must(t, disk.Replace(files, path, data))
}

// cluster stands in for the metadata, and refuses what the controller refuses.
type cluster struct {
	id          string
	folder      string
	directories []string
}

// start takes a node through the steps of a start that concern its directories.
func (c *cluster) start(files disk.FS, cfg *config.Config) error {
	l, err := inspect(files, cfg)
	if err != nil {
		return err
	}
	if err := l.create(); err != nil {
		return err
	}
	if err := l.save(); err != nil {
		return err
	}
	if err := disk.MkdirAll(files, l.metadataPath()); err != nil {
		return err
	}
	if c.folder != "" && c.folder != l.metadataPath() {
		return fmt.Errorf("the metadata is in %s, not %s", c.folder, l.metadataPath())
	}
	for _, id := range c.directories {
		if !slices.Contains(l.logIDs(), id) {
			return errors.New("a directory has gone missing")
		}
	}
	c.folder, c.directories = l.metadataPath(), l.logIDs()
	return l.stamp(c.id, 1, "")
}

// cutShort runs a start that is stopped before its nth call, and reports whether it got that far.
func (c *cluster) cutShort(files *fakedisk.FS, cfg *config.Config, n int, stop func(*fakedisk.FS) *fakedisk.FS) (*fakedisk.FS, bool, error) {
	var after *fakedisk.FS
	files.SetHook(func(fakedisk.Call) error {
		if n--; n == -1 {
			after = stop(files)
		}
		return nil
	})
	err := c.start(files, cfg)
	if after == nil {
		return stop(files), false, err
	}
	return after, true, nil
}

// The first start is killed at each call, and the second loses power at each, with log.dirs in another order each time.
func TestFirstStartSurvivesCrashes(t *testing.T) {
	orders := []*config.Config{configured(t, "log.dirs=/a/x,/b"), configured(t, "log.dirs=/b,/a/x")}
	for first, more := 0, true; more; first++ {
		for second, again := 0, true; again; second++ {
			c, files := &cluster{id: "c"}, fakedisk.New(uint64(first<<16|second))
			var errs [3]error
			files, more, errs[0] = c.cutShort(files, orders[0], first, (*fakedisk.FS).Kill)
			files, again, errs[1] = c.cutShort(files, orders[1], second, (*fakedisk.FS).Crash)
			errs[2] = c.start(files, orders[second%2])
			l, err := inspect(files.Crash(), orders[0])
			if err := errors.Join(append(errs[:], err)...); err != nil || l.hasNewcomer() {
				t.Fatalf("killed at call %d, then cut at call %d: %v", first, second, err)
			}
		}
	}
}

func TestInspectRefuses(t *testing.T) {
	identityOf := func(cluster string, node int32, directory string) string {
		return string(identity{cluster: cluster, node: node, directory: directory}.encode())
	}
	for _, test := range []struct {
		path, content, setting, want string
	}{
		{path: "/b/meta.properties", want: "/b holds Kafka's data (meta.properties)"},
		{path: "/b/__cluster_metadata-0/quorum-state", want: "Kafka's data"},
		{path: "/b/replication-offset-checkpoint", want: "Kafka's data"},
		{path: "/b/orders-12/00000000000000000000.log", want: "Kafka's data (orders-12)"},
		{path: "/j/meta.properties", setting: "penstock.journal.dirs=/i,/j", want: "/j holds Kafka's data"},
		{path: "/m/meta.properties", setting: "metadata.log.dir=/m", want: "/m holds Kafka's data"},
		{path: "/b/" + identityFile, content: identityOf("c", 2, "d"), want: "belongs to node 2, and this is node 1; set node.id=2"},
		{path: "/b/" + identityFile, content: identityOf("other", 1, "d"), want: "to cluster other"},
		{path: "/b/" + identityFile, content: identityOf("c", 1, "first"), want: "one is a copy"},
		{path: "/b/" + identityFile, content: "", want: "is damaged"},
		{path: "/b/" + identityFile, content: string(withChecksum([]byte("penstock identity 2\nanything\n"))), want: "has format 2"},
		{path: "/b/metadata/raft.db", want: "set metadata.log.dir"},
		{path: "/m/unrelated", setting: "metadata.log.dir=/m", want: "the metadata is in /a"},
		{path: "/b/" + identityFile, content: identityOf("c", 1, "d"), setting: "log.dirs=/b", want: "the metadata of cluster c is missing"},
		{path: "/b", want: "cannot use directory /b"},
	} {
		files := fakedisk.New(1)
		put(t, files, "/a/"+identityFile, []byte(identityOf("c", 1, "first")))
		put(t, files, "/a/metadata/raft.db", nil)
		put(t, files, test.path, []byte(test.content))
		files.SetHook(func(call fakedisk.Call) error {
			if call.Mutates {
				t.Errorf("inspection called %s on %s", call.Op, call.Path)
			}
			return nil
		})
		_, err := inspect(files, configured(t, strings.Fields("log.dirs=/a,/b "+test.setting)...))
		wantError(t, err, test.want)
	}
}

func TestInspectAcceptsWhatIsNotKafkas(t *testing.T) {
	files := fakedisk.New(1)
	for _, path := range []string{"/a/orders-12.7/00000000000000000000.log", "/a/lost+found/1", "/a/backup-2/notes.txt", "/a/server.log"} {
		put(t, files, path, nil)
	}
	l, err := inspect(files, configured(t, "log.dirs=/b,/a", "metadata.log.dir=/a"))
	must(t, err)
	if got := l.metadataPath(); got != "/a/metadata" || len(l.all) != 2 {
		t.Errorf("the metadata goes to %s, among %q", got, l.paths())
	}
}
