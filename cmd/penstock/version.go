package main

import (
	"encoding/json"
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"penstock/broker"
	"penstock/engine"
	"penstock/replication/metadata"
)

const release = "0.1.0"

// commit is set by the Makefile.
var commit = "unknown"

type versions struct {
	Release string `json:"release"`
	Commit  string `json:"commit"`
	Go      string `json:"go"`
	Formats struct {
		Engine   int `json:"engine"`
		Metadata int `json:"metadata"`
		Identity int `json:"identity"`
	} `json:"formats"`
}

func versionCommand() *cobra.Command {
	var format string
	command := &cobra.Command{
		Use:   "version",
		Short: "Print the release, its commit and the versions of its formats on disk",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			v := versions{Release: release, Commit: commit, Go: runtime.Version()}
			v.Formats.Engine, v.Formats.Metadata, v.Formats.Identity = engine.FormatVersion, metadata.FormatVersion, broker.IdentityVersion
			switch format {
			case "json":
				return json.NewEncoder(command.OutOrStdout()).Encode(v)
			case "text":
				_, err := fmt.Fprintf(command.OutOrStdout(), "penstock %s (commit %s, %s)\nformats: engine %d, metadata %d, identity %d\n",
					v.Release, v.Commit, v.Go, v.Formats.Engine, v.Formats.Metadata, v.Formats.Identity)
				return err
			}
			return exitError{exitUsage, fmt.Errorf("there is no format %q; use text or json", format)}
		},
	}
	command.Flags().StringVar(&format, "format", "text", "text or json")
	return command
}
