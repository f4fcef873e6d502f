package broker

import (
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"penstock/engine/disk"
)

func startIn(t *testing.T, dirs string, settings ...string) (*Node, error) {
	settings = append([]string{"listeners=PLAINTEXT://127.0.0.1:0", "log.dirs=" + dirs}, settings...)
	return Start(t.Context(), configured(t, settings...), slog.New(slog.DiscardHandler))
}

func TestNodeLeavesNothingBehind(t *testing.T) {
	defer goleak.VerifyNone(t)
	dir := t.TempDir()
	first, err := startIn(t, dir)
	must(t, err)
	conn, err := net.Dial("tcp", first.Addr())
	must(t, err)
	defer conn.Close()

	if _, err := startIn(t, dir); !errors.Is(err, disk.ErrLocked) {
		t.Errorf("a second node on the directory gave %v", err)
	}
	other := t.TempDir()
	_, err = startIn(t, other, "listeners=PLAINTEXT://"+first.Addr())
	wantError(t, err, "free the port")

	must(t, first.Close())
	must(t, first.Close())
	for _, released := range []string{dir, other} {
		node, err := startIn(t, released)
		must(t, err)
		must(t, node.Close())
	}
}

func TestDirectoriesMustBeDistinct(t *testing.T) {
	root := t.TempDir()
	t.Chdir(root)
	must(t, os.Mkdir("real", 0o700))
	must(t, os.Symlink("real", "link"))
	for dirs, want := range map[string]string{
		"a,a/":              "the same directory",
		"real/new,link/new": "the same directory",
		"a,a/b":             "inside the other",
		"link/b,real":       "inside the other",
	} {
		_, err := startIn(t, dirs)
		wantError(t, err, want)
	}
	must(t, checkDistinct([]string{root + "/a", root + "/ab"}))
	if entries, _ := os.ReadDir(root); len(entries) != 2 {
		t.Errorf("the refused starts left %v", entries)
	}
}

func TestOpenPortsAreLogged(t *testing.T) {
	for address, want := range map[string]bool{"127.0.0.1:1": false, "[::1]:1": false, "0.0.0.0:1": true, "[::]:1": true, "192.0.2.1:1": true} {
		var log strings.Builder
		n := &Node{logger: slog.New(slog.NewTextHandler(&log, nil))}
		n.warnIfOpen("OUTSIDE", netip.MustParseAddrPort(address))
		if got := strings.Contains(log.String(), "no authentication"); got != want {
			t.Errorf("%s: logged %q", address, log.String())
		}
	}
}
