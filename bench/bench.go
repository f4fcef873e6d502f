// Package bench measures a cluster, or a broker that it starts itself, and judges the result.
package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"penstock/broker/config"
	"penstock/loadgen"
)

// unpacedBytesPerSecond is the guess by which free space is checked for a run that has no rate.
const unpacedBytesPerSecond = 1e9

// placementKeys would move the broker out of the folder and the port that are described and cleaned up.
var placementKeys = []string{"log.dirs", "log.dir", "metadata.log.dir", "penstock.journal.dirs", "listeners", "advertised.listeners"}

// Headline returns the workload behind the claim.
func Headline() loadgen.Workload {
	return loadgen.Workload{
		Rate: claimedRate, MessageBytes: 100, Partitions: 16, Producers: 1, Consumers: 1,
		Linger: time.Millisecond, WarmUp: 3 * time.Second, Duration: 15 * time.Second,
	}
}

// Options say what to run, and on what.
type Options struct {
	Workload loadgen.Workload
	// Servers name a running cluster. Without them, Binary is started in a fresh folder under DataDir, with Overrides,
	// each of the form key=value.
	Servers   []string
	Binary    string
	DataDir   string
	Overrides []string
	// Progress is sent a line for each step, and one a second during the run.
	Progress io.Writer
}

// Check says what, if anything, is wrong with the options.
func (o Options) Check() error {
	if err := o.Workload.Check(); err != nil {
		return err
	}
	if o.Workload.Consumers == 0 {
		return errors.New("with no consumer nothing can be timed or verified; give at least 1")
	}
	_, err := o.syncs()
	return err
}

// syncs checks the overrides, and reports whether a broker that has them syncs.
func (o Options) syncs() (bool, error) {
	for _, override := range o.Overrides {
		if key, _, _ := strings.Cut(override, "="); slices.Contains(placementKeys, strings.TrimSpace(key)) {
			return false, fmt.Errorf("%s cannot be overridden here; use --data-dir, or start the broker yourself and give -b", key)
		}
	}
	cfg, _, err := config.Load("", o.Overrides)
	return err == nil && cfg.Storage.Sync, err
}

// Run measures a workload. However it ends, it removes the topic, the process and the data that it made.
func Run(ctx context.Context, o Options) (*Report, error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	if len(o.Servers) > 0 {
		return runOnCluster(ctx, o)
	}
	return runOnOwnBroker(ctx, o)
}

func runOnCluster(ctx context.Context, o Options) (_ *Report, err error) {
	load, err := loadgen.Prepare(ctx, o.Servers, o.Workload)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, load.Close()) }()
	o.say("Using topic %s on %s.", load.Topic(), strings.Join(o.Servers, ","))
	result, cores, err := o.measure(ctx, load)
	if err != nil {
		return nil, err
	}
	return newReport(result, cores, nil), nil
}

func runOnOwnBroker(ctx context.Context, o Options) (_ *Report, err error) {
	facts, err := o.survey()
	if err != nil {
		return nil, err
	}
	b, err := newBroker([]string{o.Binary}, o.DataDir, o.Overrides)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil && ctx.Err() == nil {
			err = b.explain(err)
		}
		err = errors.Join(err, b.remove())
	}()
	o.say("Starting a broker on %s, in %s (%s, %s).", b.address, b.dir, facts.Device, facts.FileSystem)
	if err := b.start(ctx); err != nil {
		return nil, err
	}
	load, err := loadgen.Prepare(ctx, []string{b.address}, o.Workload)
	if err != nil {
		return nil, err
	}
	defer load.Abandon()

	before := usageOf(b.process.Pid)
	result, cores, err := o.measure(ctx, load)
	if err != nil {
		return nil, err
	}
	after := usageOf(b.process.Pid)
	facts.Cores, facts.PeakRSSBytes = after.coresSince(before), after.peakRSS
	return newReport(result, cores, facts), nil
}

// survey returns what is known of the broker before it starts, and fails if the run would not fit on its volume.
func (o Options) survey() (*BrokerFacts, error) {
	syncs, err := o.syncs()
	if err != nil {
		return nil, err
	}
	volume, err := volumeOf(o.DataDir)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s; give --data-dir a folder that exists: %w", o.DataDir, err)
	}
	return &BrokerFacts{Volume: volume, Syncs: syncs, Overrides: o.Overrides}, volume.require(logBytes(o.Workload))
}

// logBytes estimates what a run stores.
func logBytes(w loadgen.Workload) float64 {
	perSecond := w.BytesPerSecond()
	if w.Rate == 0 {
		perSecond = unpacedBytesPerSecond
	}
	return perSecond * (w.WarmUp + w.Duration).Seconds()
}

// measure runs the load, and also returns the cores that generating it took.
func (o Options) measure(ctx context.Context, load *loadgen.Load) (*loadgen.Result, float64, error) {
	var last loadgen.Progress
	before := usageOf(os.Getpid())
	result, err := load.Run(ctx, func(p loadgen.Progress) {
		seconds := (p.Elapsed - last.Elapsed).Seconds()
		o.say("%3.0f s  %-11s  %10s written/s  %10s read/s", p.Elapsed.Seconds(), phase(o.Workload, last.Elapsed),
			grouped(float64(p.Acknowledged-last.Acknowledged)/seconds), grouped(float64(p.Read-last.Read)/seconds))
		last = p
	})
	return result, usageOf(os.Getpid()).coresSince(before), err
}

func phase(w loadgen.Workload, elapsed time.Duration) string {
	switch {
	case elapsed < w.WarmUp:
		return "warming up"
	case elapsed < w.WarmUp+w.Duration:
		return "measuring"
	}
	return "catching up"
}

func (o Options) say(format string, args ...any) {
	_, _ = fmt.Fprintf(o.Progress, format+"\n", args...) // The run is worth finishing even if nobody watches.
}
