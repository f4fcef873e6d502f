package main

import (
	"net"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"penstock": main}) }

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:  "testdata/script",
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"pick-address": pickAddress, "await-port": awaitPort},
	})
}

// pickAddress sets ADDRESS to a free port on loopback.
func pickAddress(ts *testscript.TestScript, _ bool, _ []string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ts.Check(err)
	ts.Setenv("ADDRESS", listener.Addr().String())
	ts.Check(listener.Close())
}

// awaitPort returns once ADDRESS accepts connections.
func awaitPort(ts *testscript.TestScript, _ bool, _ []string) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if conn, err := net.Dial("tcp", ts.Getenv("ADDRESS")); err == nil {
			ts.Check(conn.Close())
			return
		}
	}
	ts.Fatalf("the broker did not open its port")
}
