package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"penstock/bench"
)

const exitMissed = 3

func benchCommand() *cobra.Command {
	o := bench.Options{Workload: bench.Headline()}
	var format string
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure throughput and latency on this machine, or on a running cluster",
		Long: `Bench starts a broker with default settings, writes 2 million 100-byte messages a second
to it, reads each one back, and says whether the end-to-end p99 stayed under 10 ms.
It removes the broker and its data afterwards.

With --nodes it starts a cluster, whose partitions have up to three replicas. They share this
machine, so the rate is then 500,000; with --rate 0 their peak is judged, against 2 million.

The exit code is 3 if a record was lost or changed, or the rate or the latency was missed.`,
		Example: `  penstock bench
  penstock bench --nodes 3
  penstock bench --data-dir /mnt/nvme --rate 4000000
  penstock bench -b localhost:9092 --rate 100000 --size 1024 --format json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.Nodes > 1 && !cmd.Flags().Changed("rate") {
				o.Workload.Rate = bench.ReplicatedRate
			}
			if err := checkBenchFlags(cmd, o, format); err != nil {
				return exitError{code: exitUsage, err: err}
			}
			return runBench(cmd, o, format)
		},
	}
	flags, w := cmd.Flags(), &o.Workload
	flags.SortFlags = false
	flags.IntVar(&o.Nodes, "nodes", 1, "brokers to start, as one cluster")
	flags.IntVar(&w.Rate, "rate", w.Rate, "messages a second; 0 sends as fast as possible; several nodes lower the default to 500000")
	flags.IntVar(&w.MessageBytes, "size", w.MessageBytes, "bytes in a message")
	flags.IntVar(&w.Partitions, "partitions", w.Partitions, "partitions of the topic")
	flags.IntVar(&w.Producers, "producers", w.Producers, "producers, which share the rate")
	flags.IntVar(&w.Consumers, "consumers", w.Consumers, "consumers, which share the partitions")
	flags.DurationVar(&w.Linger, "linger", w.Linger, "least time between a producer's requests; it counts as latency")
	flags.DurationVar(&w.WarmUp, "warm-up", w.WarmUp, "time under load before measuring")
	flags.DurationVar(&w.Duration, "duration", w.Duration, "time to measure for")
	flags.StringSliceVarP(&o.Servers, "bootstrap-server", "b", nil, "measure the running cluster at `host:port` and start no broker")
	flags.StringVar(&o.DataDir, "data-dir", ".", "a `folder` on the disk to measure")
	flags.StringArrayVar(&o.Overrides, "override", nil, "a setting for the brokers, as `key=value`; may be repeated")
	flags.StringVar(&format, "format", "text", "text or json")
	return cmd
}

func checkBenchFlags(cmd *cobra.Command, o bench.Options, format string) error {
	given := cmd.Flags().Changed
	switch {
	case format != "text" && format != "json":
		return fmt.Errorf("there is no format %q; give text or json", format)
	case given("bootstrap-server") && len(o.Servers) == 0:
		return errors.New("-b is empty; give host:port")
	case given("bootstrap-server") && (given("nodes") || given("data-dir") || given("override")):
		return errors.New("--nodes, --data-dir and --override are for the brokers that bench starts, and with -b it starts none; drop one or the other")
	}
	return o.Check()
}

func runBench(cmd *cobra.Command, o bench.Options, format string) (err error) {
	// A closed terminal or pipe must end in cleaning up, just as Ctrl-C does.
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	signal.Ignore(syscall.SIGPIPE)

	if o.Binary, err = os.Executable(); err != nil {
		return fmt.Errorf("cannot find this program, to start a broker from it: %w", err)
	}
	o.Progress = cmd.ErrOrStderr()
	report, err := bench.Run(ctx, o)
	if report == nil {
		return err
	}
	// A failure to clean up does not take the result away.
	if err := errors.Join(err, printReport(cmd.OutOrStdout(), report, format)); err != nil {
		return err
	}
	if report.Verdict.Outcome == bench.Missed {
		return exitError{code: exitMissed, err: errors.New("the target was missed")}
	}
	return nil
}

func printReport(out io.Writer, report *bench.Report, format string) error {
	if format == "json" {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(report)
	}
	_, err := io.WriteString(out, report.Text())
	return err
}
