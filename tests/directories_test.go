package tests

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"penstock/broker"
	"penstock/broker/config"
	"penstock/tests/harness"
)

// treeOf describes all that is under dir: each name with its mode, its time of change and its contents.
func treeOf(t *testing.T, dir string) map[string]string {
	t.Helper()
	tree := map[string]string{}
	mustSucceed(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		var data []byte
		if !info.IsDir() && info.Name() != "ballast" { // Large, and only holds space.
			data, err = os.ReadFile(path)
		}
		tree[path] = fmt.Sprintf("%v %v %x", info.Mode(), info.ModTime(), sha256.Sum256(data))
		return err
	}))
	return tree
}

func segmentsUnder(t *testing.T, dir string) map[string]string {
	t.Helper()
	segments := treeOf(t, dir)
	maps.DeleteFunc(segments, func(path, _ string) bool { return !strings.HasSuffix(path, ".log") })
	return segments
}

func mustSucceed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func logDirs(dirs ...string) string { return "log.dirs=" + strings.Join(dirs, ",") }

func wantStartRefused(t *testing.T, want string, settings ...string) {
	t.Helper()
	cfg, _, err := config.Load("", append(settings, "listeners=PLAINTEXT://127.0.0.1:0"))
	mustSucceed(t, err)
	node, err := broker.Start(t.Context(), cfg, slog.New(slog.DiscardHandler))
	if err == nil {
		mustSucceed(t, node.Close())
	}
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("starting with %q gave %v; want an error with %q", settings, err, want)
	}
}

const (
	storedPartitions = 4
	storedRecords    = 1000 // In each partition: enough to fill some blocks of a segment.
)

// storeTopic runs a broker just long enough to fill a topic.
func storeTopic(t *testing.T, settings ...string) (topic string) {
	t.Helper()
	b := harness.Start(t, settings...)
	topic, _ = b.CreateTopic(storedPartitions)
	for partition := range int32(storedPartitions) {
		wantStoredAt(t, b.Produce(topic, partition, freshBatch(storedRecords)), 0)
	}
	b.Stop()
	return topic
}

// wantTopicStored runs a broker just long enough to see that each partition ends where storeTopic left it.
func wantTopicStored(t *testing.T, topic string, settings ...string) {
	t.Helper()
	b := harness.Start(t, settings...)
	c := b.Dial()
	for partition := range int32(storedPartitions) {
		req := listOffsetsOf(7, topic, -1)
		req.Topics[0].Partitions[0].Partition = partition
		if got := listedOffset(c.Do(req)); got.ErrorCode != 0 || got.Offset != storedRecords {
			t.Errorf("partition %d ends at %d, with error %d", partition, got.Offset, got.ErrorCode)
		}
	}
	b.Stop()
}

func TestKafkasDirectoryStaysUntouched(t *testing.T) {
	root := t.TempDir()
	kafka := filepath.Join(root, "kafka")
	mustSucceed(t, os.MkdirAll(filepath.Join(kafka, "orders-0"), 0o755))
	mustSucceed(t, os.WriteFile(filepath.Join(kafka, "orders-0", "00000000000000000000.log"), freshBatch(3), 0o644))
	before := treeOf(t, root)
	wantStartRefused(t, "holds Kafka's data", logDirs(filepath.Join(root, "new"), kafka))
	if after := treeOf(t, root); !maps.Equal(before, after) {
		t.Errorf("the directories changed from %q to %q", before, after)
	}
}

func TestLogDirsMayBeReorderedAndAddedTo(t *testing.T) {
	a, b, c := t.TempDir(), t.TempDir(), t.TempDir()
	topic := storeTopic(t, logDirs(a, b))
	if len(segmentsUnder(t, a)) == 0 || len(segmentsUnder(t, b)) == 0 {
		t.Error("one of the directories got no partition")
	}
	wantTopicStored(t, topic, logDirs(b, a))
	wantTopicStored(t, topic, logDirs(c, b, a))
	wantStartRefused(t, "a log directory is missing", logDirs(a, b))
	wantStartRefused(t, "set node.id=1", logDirs(a, b, c), "node.id=2")

	foreign := t.TempDir()
	storeTopic(t, logDirs(foreign))
	wantStartRefused(t, "list only those of one cluster", logDirs(a, b, c, foreign))
}

func TestJournalsAndMetadataOnOtherDevices(t *testing.T) {
	dirs, first, second := logDirs(t.TempDir(), t.TempDir()), t.TempDir(), t.TempDir()
	journals, metadata := "penstock.journal.dirs="+first+","+second, "metadata.log.dir="+t.TempDir()
	topic := storeTopic(t, dirs, journals, metadata)
	wantStartRefused(t, "metadata.log.dir", dirs, journals)
	wantStartRefused(t, "penstock.journal.dirs", dirs, metadata)
	wantStartRefused(t, "penstock.journal.dirs", dirs, metadata, "penstock.journal.dirs="+second+","+first)
	wantTopicStored(t, topic, dirs, journals, metadata)
}

func TestUnreadableMetadataRemovesNoSegment(t *testing.T) {
	rewriteStore := func(change func([]byte) []byte) func(string) error {
		return func(folder string) error {
			path := filepath.Join(folder, "raft.db")
			data, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			return os.WriteFile(path, change(data), 0o600)
		}
	}
	for name, damage := range map[string]func(folder string) error{
		"folder deleted": os.RemoveAll,
		"store deleted":  func(folder string) error { return os.Remove(filepath.Join(folder, "raft.db")) },
		"store emptied":  rewriteStore(func([]byte) []byte { return nil }),
		"store zeroed":   rewriteStore(func(data []byte) []byte { return make([]byte, len(data)) }),
		"store cut":      rewriteStore(func(data []byte) []byte { return data[:8192] }),
		"topic renamed":  rewriteStore(func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("topic-"), []byte("tonic-")) }),
	} {
		t.Run(name, func(t *testing.T) {
			dir, backup := t.TempDir(), t.TempDir()
			folder := filepath.Join(dir, "metadata")
			topic := storeTopic(t, logDirs(dir))
			segments := segmentsUnder(t, dir)
			mustSucceed(t, os.CopyFS(backup, os.DirFS(folder)))

			mustSucceed(t, damage(folder))
			wantStartRefused(t, "metadata", logDirs(dir))
			wantStartRefused(t, "metadata", logDirs(dir), "penstock.recovery.accept.loss=true")
			if after := segmentsUnder(t, dir); len(segments) != storedPartitions || !maps.Equal(segments, after) {
				t.Errorf("the segments changed from %q to %q", segments, after)
			}

			mustSucceed(t, os.RemoveAll(folder))
			mustSucceed(t, os.CopyFS(folder, os.DirFS(backup)))
			wantTopicStored(t, topic, logDirs(dir))
		})
	}
}

// A disk that failed to mount leaves its directory missing or empty.
func TestMissingLogDirStopsStartUp(t *testing.T) {
	root := t.TempDir()
	withMetadata, other, aside := filepath.Join(root, "a"), filepath.Join(root, "b"), filepath.Join(root, "aside")
	dirs := logDirs(withMetadata, other)
	topic := storeTopic(t, dirs)

	for dir, want := range map[string]string{withMetadata: "metadata of cluster", other: "a log directory is missing"} {
		mustSucceed(t, os.Rename(dir, aside))
		wantStartRefused(t, want, dirs)
		wantStartRefused(t, want, dirs) // The first try must not have made the loss look settled.
		if entries, _ := os.ReadDir(dir); len(entries) > 2 {
			t.Errorf("the empty mount point was formatted: it has %v besides a lock and an identity", entries)
		}
		mustSucceed(t, os.RemoveAll(dir))
		mustSucceed(t, os.Rename(aside, dir))
		wantTopicStored(t, topic, dirs)
	}

	mustSucceed(t, os.RemoveAll(other))
	harness.Start(t, dirs, "penstock.recovery.accept.loss=true").Stop()
	harness.Start(t, dirs)
}

func TestFilesArePrivate(t *testing.T) {
	root := filepath.Join(t.TempDir(), "new")
	permissive := []string{"sh", "-c", `umask 0 && exec "$@"`, "sh"}
	b := harness.SpawnUnder(t, permissive, logDirs(filepath.Join(root, "data")))
	topic, _ := b.CreateTopic(1)
	wantStoredAt(t, b.Produce(topic, 0, freshBatch(storedRecords)), 0)
	b.Stop()
	mustSucceed(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}
