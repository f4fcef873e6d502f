package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"syscall"

	"github.com/spf13/cobra"

	"penstock/broker"
	"penstock/broker/config"
)

// spareProcs are the scheduler's slots beyond one for each loop. A goroutine in a blocking system call, such as a sync,
// keeps its slot until the runtime takes it back, and without spares a loop would wait milliseconds for that.
const spareProcs = 4

func serveCommand() *cobra.Command {
	var overrides []string
	var cpuProfile string
	command := &cobra.Command{
		Use:   "serve [server.properties]",
		Short: "Run a broker",
		Long: `Run a broker until SIGTERM or SIGINT.

It reads Kafka's own keys, and ours, which start with "penstock."; docs/configuration.md lists them.
With no settings it serves 127.0.0.1:9092 and keeps its data in ./data. An empty directory needs no format step.`,
		Example: "  penstock serve\n  penstock serve server.properties --override log.dirs=/var/lib/penstock",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) (err error) {
			logger := slog.New(slog.NewTextHandler(command.ErrOrStderr(), nil))
			cfg, err := loadConfig(args, overrides, logger)
			if err != nil {
				return err
			}
			if cpuProfile != "" {
				stop, startErr := startCPUProfile(cpuProfile)
				if startErr != nil {
					return startErr
				}
				defer func() { err = errors.Join(err, stop()) }()
			}
			return serve(command.Context(), cfg, logger)
		},
	}
	command.Flags().StringArrayVar(&overrides, "override", nil, "set `key=value` in place of the file's; may be repeated")
	command.Flags().StringVar(&cpuProfile, "cpu-profile", "", "write a CPU profile of the whole run to `FILE`")
	return command
}

func loadConfig(args, overrides []string, logger *slog.Logger) (*config.Config, error) {
	var path string
	if len(args) > 0 {
		// An unset variable in a script must not start a broker on the defaults.
		if path = args[0]; path == "" {
			return nil, exitError{exitUsage, errors.New("the name of the configuration file is empty")}
		}
	}
	cfg, warnings, err := config.Load(path, overrides)
	for _, warning := range warnings {
		logger.Warn(warning)
	}
	return cfg, err
}

func serve(ctx context.Context, cfg *config.Config, logger *slog.Logger) error {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(max(cfg.Network.Loops+spareProcs, runtime.GOMAXPROCS(0)))
	}
	ctx, restoreSignals := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
	defer restoreSignals()
	context.AfterFunc(ctx, restoreSignals) // A second signal ends the process at once.

	node, err := broker.Start(ctx, cfg, logger)
	if errors.Is(err, context.Canceled) {
		logger.Info("stopped before it could serve")
		return nil
	} else if err != nil {
		return err
	}
	select {
	case err := <-node.Failed():
		return errors.Join(fmt.Errorf("the node has failed: %w", err), node.Close())
	case <-ctx.Done():
	}
	logger.Info("stopping")
	if err := node.Close(); err != nil {
		return err
	}
	logger.Info("stopped")
	return nil
}

func startCPUProfile(path string) (stop func() error, err error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, fmt.Errorf("--cpu-profile: %w", err)
	}
	if err := pprof.StartCPUProfile(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() error {
		pprof.StopCPUProfile()
		return file.Close()
	}, nil
}
