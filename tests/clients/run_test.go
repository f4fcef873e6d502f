//go:build clients

package clients

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"penstock/tests/harness"
)

const jars = "../../.tools/kafka"

// run gives a program input, one line each, and returns its standard output. It must succeed.
func run(t *testing.T, input []string, command ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*harness.Patience)
	defer cancel()
	var remarks strings.Builder
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(strings.Join(input, "\n")), &remarks
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%.2000s\n%.4000s", strings.Join(command, " "), err, output, remarks.String())
	}
	return string(output)
}

// java runs a main class from Kafka's jars.
func java(t *testing.T, class string, args ...string) string {
	t.Helper()
	if _, err := os.Stat(filepath.Join(jars, "pom.xml")); err != nil {
		t.Fatal("Kafka's jars are missing; run tests/clients/install.sh")
	}
	jvm := []string{"java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", // These programs are short-lived.
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", filepath.Join(jars, "*"), class}
	return run(t, nil, append(jvm, args...)...)
}

// tool runs one of Kafka's command-line tools against b.
func tool(t *testing.T, b *harness.Broker, name string, args ...string) string {
	t.Helper()
	return java(t, "org.apache.kafka.tools."+name, append([]string{"--bootstrap-server", b.Addr}, args...)...)
}

func kcat(t *testing.T, b *harness.Broker, input []string, args ...string) string {
	t.Helper()
	return run(t, input, append([]string{"kcat", "-b", b.Addr}, args...)...)
}

// numbered returns count lines, each format applied to its number.
func numbered(format string, count int) []string {
	lines := make([]string, count)
	for i := range lines {
		lines[i] = fmt.Sprintf(format, i)
	}
	return lines
}

func wantLines(t *testing.T, output string, want ...string) {
	t.Helper()
	got := strings.FieldsFunc(output, func(r rune) bool { return r == '\n' })
	if slices.Equal(got, want) {
		return
	}
	same := 0
	for same < min(len(got), len(want)) && got[same] == want[same] {
		same++
	}
	t.Fatalf("got %d lines, want %d; from line %d got %.80q, want %.80q",
		len(got), len(want), same+1, strings.Join(got[same:], "\n"), strings.Join(want[same:], "\n"))
}

func wantMentions(t *testing.T, output string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(output, phrase) {
			t.Fatalf("the output lacks %q:\n%.4000s", phrase, output)
		}
	}
}
