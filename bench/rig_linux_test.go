package bench

import (
	"context"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"penstock/loadgen"
)

// A flag left at 0 keeps the figure that each benchmark's target names.
var (
	dataDirFlag    = flag.String("data-dir", ".", "a folder on the disk to measure; with -bootstrap, that cluster's log directory")
	bootstrapFlag  = flag.String("bootstrap", "", "for BenchmarkBacklog: a running cluster, in place of a broker of its own")
	overridesFlag  = flag.String("overrides", "", "broker settings, as key=value with spaces between them")
	storedFlag     = flag.Float64("stored-gb", 0, "gigabytes to store beforehand, or for retention to keep")
	nodesFlag      = flag.Int("nodes", 0, "nodes, where there is a cluster")
	partitionsFlag = flag.Int("partitions", 0, "partitions")
	producersFlag  = flag.Int("producers", 0, "producers, each with a connection of its own")
	rateFlag       = flag.Int("rate", 0, "messages a second, where the load is paced")
	durationFlag   = flag.Duration("duration", 0, "time to measure for")
)

// A rig is what one benchmark runs on. It is taken down when the benchmark ends, by Ctrl-C too.
type rig struct {
	*testing.B
	ctx     context.Context
	cluster *cluster // Nil on one that was already running.
	servers []string
}

func newRig(b *testing.B) *rig {
	if b.N > 1 {
		b.Fatal("run with -benchtime 1x")
	}
	ctx, stop := signal.NotifyContext(b.Context(), os.Interrupt, syscall.SIGTERM)
	b.Cleanup(stop)
	b.ReportMetric(0, "ns/op")
	return &rig{B: b, ctx: ctx}
}

// startBroker makes sure of room for so many bytes, starts a broker behind the wrapper, and returns how long it took.
func (r *rig) startBroker(bytes float64, wrapper []string, overrides ...string) time.Duration {
	return r.startCluster(1, bytes, wrapper, overrides...)
}

// startCluster is startBroker for any number of nodes.
func (r *rig) startCluster(nodes int, bytes float64, wrapper []string, overrides ...string) time.Duration {
	if *bootstrapFlag != "" {
		r.Skip("this benchmark needs a broker of its own")
	}
	r.requireSpace(bytes, nodes)
	c, err := newCluster(append(wrapper, binary(r)), *dataDirFlag, nodes, append(overrides, strings.Fields(*overridesFlag)...))
	must(r, err)
	r.Cleanup(func() { must(r, c.remove()) })
	r.cluster, r.servers = c, c.addresses()
	began := time.Now()
	r.check(c.start(r.ctx))
	return time.Since(began)
}

func (r *rig) requireSpace(bytes float64, nodes int) {
	volume, err := volumeOf(*dataDirFlag)
	must(r, err)
	must(r, volume.require(bytes, nodes))
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil && r.cluster != nil {
		err = r.cluster.explain(err)
	}
	must(r, err)
}

func (r *rig) prepare(w loadgen.Workload) *loadgen.Load {
	r.Helper()
	load, err := loadgen.Prepare(r.ctx, r.servers, w)
	r.check(err)
	if r.cluster != nil {
		r.Cleanup(load.Abandon)
	} else {
		r.Cleanup(func() { must(r, load.Close()) })
	}
	return load
}

// fill returns a topic of its own that holds so many bytes.
func (r *rig) fill(bytes float64) *loadgen.Load {
	r.Helper()
	w := Headline()
	load := r.prepare(w)
	r.check(load.Fill(r.ctx, int64(bytes*float64(w.Rate*w.MessageBytes)/w.BytesPerSecond())))
	return load
}

// run fails unless what was to be read came back as it was written.
func (r *rig) run(load *loadgen.Load, progress func(loadgen.Progress)) *loadgen.Result {
	r.Helper()
	result, err := load.Run(r.ctx, progress)
	r.check(err)
	if result.Workload.Consumers > 0 && !result.Verification.Passed() {
		r.Fatal(verified(result.Verification))
	}
	return result
}

func (r *rig) reportLatency(result *loadgen.Result) {
	r.ReportMetric(result.EndToEnd.Rate, "messages/s")
	for _, p := range []float64{50, 99, 99.9} {
		r.reportTime(result.EndToEnd.Percentile(p), fmt.Sprint("p", p))
	}
	r.reportTime(result.Publish.Percentile(99), "publish-p99")
	if !result.RateHeld() {
		r.Log("the rate was not held")
	}
}

func (r *rig) reportTime(d time.Duration, name string) { r.ReportMetric(d.Seconds()*1000, name+"-ms") }

func (r *rig) rss() float64 { return float64(r.cluster.usage().rss) }

// idleRSS lets the broker finish what it was doing first.
func (r *rig) idleRSS() float64 {
	time.Sleep(time.Second)
	return r.rss()
}

// evict drops a topic's files from the page cache. Both Kafka and Penstock begin a partition's folder with its topic.
func evict(dataDir, topic string) error {
	files := 0
	err := filepath.WalkDir(dataDir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || !strings.HasPrefix(filepath.Base(filepath.Dir(path)), topic) {
			return ignoreVanished(err)
		}
		files++
		return ignoreVanished(evictFile(path))
	})
	if err == nil && files == 0 {
		return fmt.Errorf("%s has no files of topic %s; give -data-dir the cluster's log directory", dataDir, topic)
	}
	return err
}

func ignoreVanished(err error) error {
	if os.IsNotExist(err) {
		return nil
	}
	return err
}

func evictFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if err := file.Sync(); err != nil { // The kernel drops only clean pages.
		return err
	}
	return unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
}
