// Penstock is a durable log that speaks Kafka's protocol.
//
// Data goes to standard output and remarks to standard error. The exit code is 0 when done, 1 on failure, 2 for bad
// usage and 3 when a target or a check was missed.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

const (
	exitFailed = 1
	exitUsage  = 2
)

// exitError is a failure with an exit code of its own.
type exitError struct {
	code int
	err  error
}

func (e exitError) Error() string { return e.err.Error() }
func (e exitError) Unwrap() error { return e.err }

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) int {
	code := exitUsage // Until cobra has accepted the command line.
	root := &cobra.Command{
		Use:              "penstock",
		Short:            "A durable log that speaks Kafka's protocol",
		SilenceErrors:    true,
		SilenceUsage:     true,
		PersistentPreRun: func(*cobra.Command, []string) { code = exitFailed },
	}
	root.AddCommand(serveCommand(), benchCommand(), versionCommand())
	root.SetArgs(args)

	command, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if e, ok := errors.AsType[exitError](err); ok {
		code = e.code
	}
	for line := range strings.Lines(strings.TrimSpace(err.Error())) {
		if line = strings.TrimSpace(line); line != "" {
			fmt.Fprintln(os.Stderr, "penstock:", line)
		}
	}
	if code == exitUsage {
		fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", command.CommandPath())
	}
	return code
}
