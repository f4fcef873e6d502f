package broker_test

import (
	"os"
	"path/filepath"
	"testing"

	"penstock/broker"
	"penstock/tests/harness"
)

// In these tests node 2 has the only copy of "sole", and leads "shared", of which node 1 has another.
func startFilledPair(t *testing.T, settings ...string) *harness.Broker {
	t.Helper()
	t.Parallel()
	_, _, b := startPair(t, settings...)
	createOn(t, b, "sole", 2)
	createOn(t, b, "shared", 2, 1)
	fill(t, b, "sole", "shared")
	return b
}

func copyOf(t *testing.T, dir string) string {
	t.Helper()
	copied := t.TempDir()
	must(t, os.CopyFS(copied, os.DirFS(dir)))
	return copied
}

func replace(t *testing.T, dir, with string) {
	t.Helper()
	must(t, os.RemoveAll(dir))
	must(t, os.CopyFS(dir, os.DirFS(with)))
}

func glob(t *testing.T, pattern ...string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(pattern...))
	must(t, err)
	if len(paths) == 0 {
		t.Fatalf("nothing matches %q", pattern)
	}
	return paths
}

func TestCleanRestartIsTrusted(t *testing.T) {
	b := startFilledPair(t, "penstock.sync=false")
	createOn(t, b, "empty", 2)
	if boot, err := broker.UnsyncedSince(b.Dir); boot == "" || err != nil {
		t.Errorf("a directory that is written without syncs is marked %q, %v", boot, err)
	}
	b.Stop()
	if boot, err := broker.UnsyncedSince(b.Dir); boot != "" || err != nil {
		t.Errorf("after a clean stop it is marked %q, %v", boot, err)
	}
	b.Restart()
	wantLed(t, b, "sole", false)
	wantLed(t, b, "empty", false)
	wantInSync(t, b, "shared", 1)
}

func TestWipedNodeIsNotTrusted(t *testing.T) {
	b := startFilledPair(t)
	b.Stop()
	must(t, os.RemoveAll(b.Dir))
	for range 2 { // A later start, which finds nothing amiss, must not bring the trust back.
		b.Restart()
		wantLeaderless(t, b, "sole")
		wantInSync(t, b, "shared", 1)
	}
}

func TestOldCopyIsNotTrusted(t *testing.T) {
	b := startFilledPair(t)
	b.Stop()
	old := copyOf(t, b.Dir)
	b.Restart()
	fill(t, b, "sole")
	b.Stop()
	replace(t, b.Dir, old)
	b.Restart()
	wantLeaderless(t, b, "sole")
	wantInSync(t, b, "shared", 1)
}

func TestOldCopyOfAJournalIsNotTrusted(t *testing.T) {
	journal := t.TempDir()
	b := startFilledPair(t, "penstock.journal.dirs="+journal)
	b.Stop()
	old := copyOf(t, journal)
	b.Restart()
	b.Stop()
	replace(t, journal, old)
	b.Restart()
	wantLeaderless(t, b, "sole")
	wantInSync(t, b, "shared", 1)
}

func TestLostDirectorySparesTheOthers(t *testing.T) {
	b := startFilledPair(t, "log.dirs="+t.TempDir()+","+t.TempDir())
	createOn(t, b, "empty", 2)
	lost := b.Node().Log("shared", 0).Dir()
	b.Stop()
	must(t, os.RemoveAll(lost))
	b.Restart()
	wantLed(t, b, "sole", false)
	wantLeaderless(t, b, "empty") // Nothing says that it had no records in the lost directory.
	wantInSync(t, b, "shared", 1)
}

func TestAcceptedLossLetsAnEmptyReplicaLead(t *testing.T) {
	b := startFilledPair(t)
	b.Stop()
	must(t, os.RemoveAll(b.Dir))
	b.Set("penstock.recovery.accept.loss=true")
	b.Restart()
	wantLed(t, b, "sole", true)
	wantInSync(t, b, "shared", 1)
}

func TestUnsyncedWritesAreDoubtedOnlyAfterAReboot(t *testing.T) {
	b := startFilledPair(t)
	b.Stop()
	must(t, broker.MarkUnsynced(b.Dir, broker.BootID()))
	b.Restart()
	wantLed(t, b, "sole", false)
	if boot, err := broker.UnsyncedSince(b.Dir); boot == "" || err != nil {
		t.Errorf("the earlier process's writes may not be synced yet, and the mark is %q, %v", boot, err)
	}

	b.Stop()
	must(t, broker.MarkUnsynced(b.Dir, "an earlier boot"))
	wantRefused(t, "belongs to another cluster", append(b.Settings(), votersOf(t))...) // It must leave the mark.
	b.Restart()
	wantLed(t, b, "sole", true)
	wantInSync(t, b, "shared", 1)
}

func TestDeletedPartitionFolderIsRefilled(t *testing.T) {
	b := startFilledPair(t)
	b.Stop()
	must(t, os.RemoveAll(glob(t, b.Dir, "shared-0.*")[0]))
	b.Restart()
	wantLed(t, b, "sole", false)
	wantInSync(t, b, "shared", 1)
}

func TestDamagedDirectoryIsSetAside(t *testing.T) {
	for name, files := range map[string]string{"journal": "journal/*.journal", "manifest": "manifest/head"} {
		t.Run(name, func(t *testing.T) {
			b := startFilledPair(t)
			b.Stop()
			for _, path := range glob(t, b.Dir, files) {
				must(t, os.Truncate(path, 10))
			}
			b.Restart()
			wantLeaderless(t, b, "sole")
			wantInSync(t, b, "shared", 1)
			glob(t, b.Dir, "*.aside", "sole-0.*", "*.log")
		})
	}
}

func TestFailedDirectoryIsLeftOutAndMayReturn(t *testing.T) {
	// A file in the place of a folder fails every call, even for root.
	for name, part := range map[string]string{"to the claim": "", "to the engine": "manifest"} {
		t.Run(name, func(t *testing.T) {
			b := startFilledPair(t, "log.dirs="+t.TempDir()+","+t.TempDir())
			failing := b.Node().Log("shared", 0).Dir()
			createOn(t, b, "third", 2)
			createOn(t, b, "stranded", 2)
			fill(t, b, "third", "stranded")
			if b.Node().Log("stranded", 0).Dir() != failing || b.Node().Log("sole", 0).Dir() == failing {
				t.Fatal("the logs did not go to the directories in turn")
			}
			b.Stop()
			whole := copyOf(t, failing)
			must(t, os.RemoveAll(filepath.Join(failing, part)))
			must(t, os.WriteFile(filepath.Join(failing, part), nil, 0o600))
			b.Restart()
			wantLed(t, b, "sole", false)
			wantLeaderless(t, b, "stranded")
			wantInSync(t, b, "shared", 1)

			b.Stop()
			replace(t, failing, whole)
			b.Restart()
			wantLed(t, b, "sole", false)
			wantInSync(t, b, "shared", 1)
			if b.Node().Log("shared", 0).Dir() == failing || b.Node().Log("stranded", 0).End() != batchRecords {
				t.Error("the directory that came back must lose its old copy, and keep the only one")
			}
		})
	}
}

func TestLoneNodeRefusesAnOldCopy(t *testing.T) {
	t.Parallel()
	b := harness.Start(t, "metadata.log.dir="+t.TempDir())
	createOn(t, b, "sole", 1)
	b.Stop()
	old := copyOf(t, b.Dir)
	b.Restart()
	fill(t, b, "sole")
	b.Stop()
	current := copyOf(t, b.Dir)
	replace(t, b.Dir, old)
	for range 2 {
		wantRefused(t, "is an old copy", b.Settings()...)
	}
	replace(t, b.Dir, current)
	b.Restart()
	wantLed(t, b, "sole", false)
	wantInSync(t, b, "sole", 1)
}
