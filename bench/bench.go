// Package bench measures a cluster, or brokers that it starts itself, and judges the result.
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

const (
	// unpacedBytesPerSecond is the guess by which free space is checked for a run that has no rate.
	unpacedBytesPerSecond = 1e9
	mostNodes             = 200
)

// placementKeys would move the broker out of the folder and the port that are described and cleaned up.
var placementKeys = []string{"log.dirs", "log.dir", "metadata.log.dir", "penstock.journal.dirs", "listeners", "advertised.listeners"}

// membershipKeys are set for each node of a cluster.
var membershipKeys = []string{
	"node.id", "broker.id", "process.roles", "controller.listener.names", "controller.quorum.voters", "controller.quorum.bootstrap.servers",
}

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
	// Servers name a running cluster. Without them, Binary is started once for each of Nodes, in a fresh folder under
	// DataDir, with Overrides, each of the form key=value.
	Servers   []string
	Nodes     int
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
	if len(o.Servers) == 0 && (o.Nodes < 1 || o.Nodes > mostNodes) {
		return fmt.Errorf("there are %d nodes; give 1 to %d", o.Nodes, mostNodes)
	}
	_, err := o.syncs()
	return err
}

// syncs checks the overrides, and reports whether a broker that has them syncs.
func (o Options) syncs() (bool, error) {
	for _, override := range o.Overrides {
		switch key, _, _ := strings.Cut(override, "="); {
		case slices.Contains(placementKeys, strings.TrimSpace(key)):
			return false, fmt.Errorf("%s cannot be overridden here; use --data-dir, or start the broker yourself and give -b", key)
		case slices.Contains(membershipKeys, strings.TrimSpace(key)):
			return false, fmt.Errorf("%s cannot be overridden here; use --nodes, or start the cluster yourself and give -b", key)
		}
	}
	cfg, _, err := config.Load("", o.Overrides)
	return err == nil && cfg.Storage.Sync, err
}

// Run measures a workload. However it ends, it removes the topic, the processes and the data that it made.
func Run(ctx context.Context, o Options) (*Report, error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	if len(o.Servers) > 0 {
		return runOnCluster(ctx, o)
	}
	return runOnOwnBrokers(ctx, o)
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

func runOnOwnBrokers(ctx context.Context, o Options) (_ *Report, err error) {
	o.Workload.Replicas = min(o.Nodes, mostCopies)
	facts, err := o.survey()
	if err != nil {
		return nil, err
	}
	c, err := newCluster([]string{o.Binary}, o.DataDir, o.Nodes, o.Overrides)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil && ctx.Err() == nil {
			err = c.explain(err)
		}
		err = errors.Join(err, c.remove())
	}()
	o.say("Starting %s on %s, in %s (%s, %s).", facts.brokers(), strings.Join(c.addresses(), ","), c.dir, facts.Device, facts.FileSystem)
	if err := c.start(ctx); err != nil {
		return nil, err
	}
	load, err := loadgen.Prepare(ctx, c.addresses(), o.Workload)
	if err != nil {
		return nil, err
	}
	defer load.Abandon()

	before := c.usage()
	result, cores, err := o.measure(ctx, load)
	if err != nil {
		return nil, err
	}
	after := c.usage()
	facts.Cores, facts.PeakRSSBytes = after.coresSince(before), after.peakRSS
	if facts.FewestInSync, err = load.FewestInSync(ctx); err != nil {
		return nil, err
	}
	return newReport(result, cores, facts), nil
}

// survey returns what is known of the brokers before they start, and fails if the run would not fit on their volume.
func (o Options) survey() (*BrokerFacts, error) {
	syncs, err := o.syncs()
	if err != nil {
		return nil, err
	}
	volume, err := volumeOf(o.DataDir)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s; give --data-dir a folder that exists: %w", o.DataDir, err)
	}
	facts := &BrokerFacts{Volume: volume, Nodes: o.Nodes, Replicas: o.Workload.Replicas, Syncs: syncs, Overrides: o.Overrides}
	return facts, volume.require(logBytes(o.Workload), o.Nodes)
}

// logBytes estimates what a run stores, in all its replicas. Without a rate the disk sets the pace, and they share it.
func logBytes(w loadgen.Workload) float64 {
	perSecond := w.BytesPerSecond() * float64(max(1, w.Replicas))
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
