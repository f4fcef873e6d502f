package tests

import (
	"bufio"
	"context"
	"io"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"

	"penstock/tests/harness"
)

func TestServeExitsWhenItsMetadataCannotBeWritten(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	serve := exec.CommandContext(ctx, harness.Binary(t), "serve",
		"--override", "listeners=PLAINTEXT://127.0.0.1:0", "--override", logDirs(t.TempDir()))
	pipe, err := serve.StderrPipe()
	mustSucceed(t, err)
	mustSucceed(t, serve.Start())
	log := bufio.NewReader(pipe)
	var serving []string
	for serving == nil {
		line, err := log.ReadString('\n')
		mustSucceed(t, err)
		serving = regexp.MustCompile(`serving address=(\S+)`).FindStringSubmatch(line)
	}

	mustSucceed(t, unix.Prlimit(serve.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{}, nil)) // Every write to a file now fails.
	client, err := kgo.NewClient(kgo.SeedBrokers(serving[1]), kgo.RequestRetries(0))
	mustSucceed(t, err)
	defer client.Close()
	if _, err := kadm.NewClient(client).CreateTopic(ctx, 1, 1, nil, "doomed"); err == nil {
		t.Error("a topic was created with no way to store it")
	}

	rest, _ := io.ReadAll(log)
	if err := serve.Wait(); serve.ProcessState.ExitCode() != 1 || !strings.Contains(string(rest), "the node has failed") {
		t.Errorf("the broker ended with %v, saying:\n%s", err, rest)
	}
}
