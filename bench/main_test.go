package bench

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

var (
	binaryFlag = flag.String("binary", "", "the penstock to run, in place of one built from this tree")
	buildDir   string
)

func TestMain(m *testing.M) {
	m.Run()
	if buildDir != "" {
		_ = os.RemoveAll(buildDir)
	}
}

var buildOnce = sync.OnceValues(func() (_ string, err error) {
	if *binaryFlag != "" {
		return filepath.Abs(*binaryFlag)
	}
	if buildDir, err = os.MkdirTemp("", "penstock-build-"); err != nil {
		return "", err
	}
	path := filepath.Join(buildDir, "penstock")
	build := exec.Command("go", "build", "-o", path, "penstock/cmd/penstock")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return path, nil
})

func binary(tb testing.TB) string {
	tb.Helper()
	path, err := buildOnce()
	must(tb, err)
	return path
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
