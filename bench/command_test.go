package bench

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// command prepares a gentle `penstock bench` in a folder of its own, which must be empty when the test ends.
func command(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.Command(binary(t), append([]string{"bench", "--rate", "2000", "--warm-up", "0", "--duration", "200ms"}, args...)...)
	cmd.Dir = t.TempDir()
	t.Cleanup(func() {
		if left, _ := os.ReadDir(cmd.Dir); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	})
	return cmd
}

func output(t *testing.T, cmd *exec.Cmd) (stdout, stderr string, code int) {
	var out, errs bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &errs
	must(t, cmd.Start())
	_ = cmd.Wait() // The code is returned.
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

// interrupt sends the signal once traffic flows, and returns what the command wrote to stderr.
func interrupt(t *testing.T, cmd *exec.Cmd, signal os.Signal) string {
	pipe, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())
	var stderr strings.Builder
	for lines := bufio.NewScanner(io.TeeReader(pipe, &stderr)); lines.Scan(); {
		if strings.Contains(lines.Text(), "written/s") {
			_ = cmd.Process.Signal(signal) // It may have ended on an earlier one.
		}
	}
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 1 {
		t.Errorf("%v:\n%s", cmd.ProcessState, &stderr)
	}
	return stderr.String()
}

func expectBrokersGone(t *testing.T, stderr string) {
	t.Helper()
	addresses := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindAllString(stderr, -1)
	if len(addresses) == 0 {
		t.Fatalf("no broker was started:\n%s", stderr)
	}
	for _, address := range addresses {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			t.Fatalf("a broker still holds its port: %v", err)
		}
		must(t, listener.Close())
	}
}

func TestCommandReportsOnItsOwnBroker(t *testing.T) {
	stdout, stderr, code := output(t, command(t, "--format", "json"))
	var report Report
	if err := json.Unmarshal([]byte(stdout), &report); err != nil {
		t.Fatalf("%v\n%s", err, stderr)
	}
	if b := report.Broker; !report.Verification.Passed() || !b.Syncs || b.Device == "" || b.FileSystem == "" || report.EndToEnd.P50Micros == 0 {
		t.Error(stdout)
	}
	// Which of the two it is depends on how busy the machine is.
	if want, ok := map[Outcome]int{Untested: 0, Missed: 3}[report.Verdict.Outcome]; !ok || code != want {
		t.Errorf("exit code %d for %+v", code, report.Verdict)
	}
	expectBrokersGone(t, stderr)
}

func TestCommandReportsOnItsOwnCluster(t *testing.T) {
	// The lease is long so that a busy machine moves no leader.
	stdout, stderr, _ := output(t, command(t, "--nodes", "4", "--override", "broker.session.timeout.ms=20000", "--format", "json"))
	var report Report
	if err := json.Unmarshal([]byte(stdout), &report); err != nil {
		t.Fatalf("%v\n%s", err, stderr)
	}
	if b := report.Broker; !report.Verification.Passed() || b.Nodes != 4 || b.FewestInSync != 3 || !strings.HasPrefix(report.Verdict.Claim, "3 replicas") {
		t.Error(stdout)
	}
	expectBrokersGone(t, stderr)
}

func TestSpaceIsNeededForEveryReplica(t *testing.T) {
	cmd := exec.Command(binary(t), "bench", "--nodes", "5", "--duration", "2000h", "--data-dir", t.TempDir())
	_, stderr, _ := output(t, cmd)
	w := Headline()
	w.Rate = ReplicatedRate
	var gigabytes float64
	_, need, _ := strings.Cut(stderr, "needs about ")
	_, _ = fmt.Sscan(need, &gigabytes) // A failure leaves 0.
	if copies := gigabytes * 1e9 / (w.BytesPerSecond() * 2000 * 3600); copies < 3 || copies > 3.01 {
		t.Errorf("room for %.2f copies was asked for:\n%s", copies, stderr)
	}
}

func TestCommandExitsWith3OnAMiss(t *testing.T) {
	stdout, stderr, code := output(t, command(t, "--linger", "50ms", "--override", "penstock.sync=false"))
	if code != 3 || !strings.Contains(stdout, "MISSED") || !strings.Contains(stdout, "NOT DURABLE") {
		t.Errorf("exit code %d:\n%s%s", code, stdout, stderr)
	}
}

func TestCommandRefusesWhatItCannotDo(t *testing.T) {
	for args, want := range map[string]struct {
		code int
		says string
	}{
		"--rate -1":                        {2, "the rate is -1"},
		"--size 4":                         {2, "the message size is 4"},
		"--partitions 0":                   {2, "0 partitions"},
		"--consumers 0":                    {2, "no consumer"},
		"--duration 0":                     {2, "the duration is 0s"},
		"--nodes 0":                        {2, "0 nodes"},
		"--nodes 3 --override node.id=7":   {2, "use --nodes"},
		"-b 127.0.0.1:0 --nodes 3":         {2, "starts none"},
		"--format xml":                     {2, "text or json"},
		"--override log.dirs=elsewhere":    {2, "use --data-dir"},
		"--override penstock.sync=perhaps": {2, "perhaps"},
		"--bootstrap-server=":              {2, "-b is empty"},
		"-b 127.0.0.1:0 --data-dir .":      {2, "starts none"},
		"--data-dir absent":                {1, "a folder that exists"},
		"--rate 2000000 --duration 99999h": {1, "GB free"},
		"--override message.max.bytes=100": {1, "MESSAGE_TOO_LARGE"},
	} {
		stdout, stderr, code := output(t, command(t, strings.Fields(args)...))
		if code != want.code || stdout != "" || !strings.Contains(stderr, want.says) {
			t.Errorf("%s: exit code %d, want %+v:\n%s%s", args, code, want, stdout, stderr)
		}
	}
}

func TestSignalLeavesNoBrokerOrData(t *testing.T) {
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGHUP} {
		expectBrokersGone(t, interrupt(t, command(t, "--duration", "1m"), signal))
	}
}

func TestCommandLeavesARunningClusterAsItWas(t *testing.T) {
	c, err := newCluster([]string{binary(t)}, t.TempDir(), 1, nil)
	must(t, err)
	defer func() { must(t, c.remove()) }()
	must(t, c.start(t.Context()))
	b := c.brokers[0]
	client, err := kgo.NewClient(kgo.SeedBrokers(b.address))
	must(t, err)
	defer client.Close()
	admin := kadm.NewClient(client)
	_, err = admin.CreateTopic(t.Context(), 1, 1, nil, "loadgen-of-another")
	must(t, err)

	if stdout, stderr, _ := output(t, command(t, "-b", b.address)); !strings.Contains(stdout, "read back intact") {
		t.Errorf("%s%s", stdout, stderr)
	}
	interrupt(t, command(t, "-b", b.address, "--duration", "1m"), os.Interrupt)
	topics, err := admin.ListTopics(t.Context())
	must(t, err)
	if len(topics) != 1 || !topics.Has("loadgen-of-another") {
		t.Errorf("topics: %v", topics.Names())
	}
}

func TestABrokerThatCannotStartIsQuotedAndRemoved(t *testing.T) {
	script, dir := filepath.Join(t.TempDir(), "broker"), t.TempDir()
	must(t, os.WriteFile(script, []byte("#!/bin/sh\necho out of luck >&2\nexit 1\n"), 0o700))
	w := Headline()
	w.Rate = 1
	_, err := Run(t.Context(), Options{Workload: w, Nodes: 3, Binary: script, DataDir: dir, Progress: io.Discard})
	if left, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), "out of luck") || len(left) > 0 {
		t.Errorf("got %v, and left %v", err, left)
	}
}
