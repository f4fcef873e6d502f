package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"penstock/loadgen"
)

func storedBytes(gigabytes float64) float64 { return cmp.Or(*storedFlag, gigabytes) * 1e9 }

// paced is the headline's traffic at another rate. The flags win over the arguments.
func paced(rate, partitions int, duration time.Duration) loadgen.Workload {
	w := Headline()
	w.Rate, w.Partitions, w.Duration = cmp.Or(*rateFlag, rate), cmp.Or(*partitionsFlag, partitions), cmp.Or(*durationFlag, duration)
	w.Producers, w.WarmUp = cmp.Or(*producersFlag, w.Producers), min(w.WarmUp, w.Duration/4)
	return w
}

// peak writes as fast as it can, and reads nothing.
func peak(duration time.Duration) loadgen.Workload {
	w := paced(0, Headline().Partitions, duration)
	w.Rate, w.Consumers = 0, 0
	return w
}

// retaining configures a topic to keep so many bytes in each of its replicas.
func retaining(bytes float64, partitions int) map[string]string {
	perPartition := int64(bytes) / int64(partitions)
	return map[string]string{
		"retention.bytes": strconv.FormatInt(perPartition, 10),
		"segment.bytes":   strconv.FormatInt(min(max(perPartition/4, 1<<20), 1<<30), 10),
	}
}

// BenchmarkStart times a start on an empty directory, up to the open port, and weighs the idle broker.
func BenchmarkStart(b *testing.B) {
	r := newRig(b)
	r.reportTime(r.startBroker(0, nil), "start")
	r.ReportMetric(r.idleRSS()/1e6, "idle-MB")
}

// BenchmarkPartitions creates 10,000 partitions, weighs them idle, and writes to them all with 1,024 descriptors.
func BenchmarkPartitions(b *testing.B) {
	r, w := newRig(b), paced(50_000, 10_000, time.Minute)
	r.startBroker(logBytes(w), []string{"/bin/sh", "-c", `ulimit -n 1024 && exec "$@"`, "sh"})
	empty := r.idleRSS()
	began := time.Now()
	load := r.prepare(w)
	r.reportTime(time.Since(began), "create")
	r.ReportMetric((r.idleRSS()-empty)/1e3/float64(w.Partitions), "KB/idle-partition")
	r.reportLatency(r.run(load, nil))
	r.ReportMetric(r.rss()/1e6, "busy-MB")
	time.Sleep(45 * time.Second)
	r.ReportMetric((r.rss()-empty)/1e3/float64(w.Partitions), "KB/rested-partition")
}

// BenchmarkRestart kills a broker that holds 20 GB, under the headline's load, and times its return: until a message
// has been written to each of the busy partitions and read back.
func BenchmarkRestart(b *testing.B) {
	r, w, stored := newRig(b), paced(claimedRate, Headline().Partitions, 10*time.Second), storedBytes(20)
	r.startBroker(stored+logBytes(w), nil)
	r.fill(stored)
	killAfter := w.Duration
	w.Duration *= 2
	load := r.prepare(w)

	killer := time.AfterFunc(killAfter, r.cluster.kill)
	_, err := load.Run(r.ctx, nil)
	if killer.Stop() {
		r.check(fmt.Errorf("the load ended before the kill: %w", err))
	}
	r.cluster.kill() // To wait until it is gone.

	began := time.Now()
	r.check(r.cluster.start(r.ctx))
	r.reportTime(time.Since(began), "listening")
	served, err := load.Probe(r.ctx)
	r.check(err)
	r.reportTime(served.Sub(began), "serving")
}

// BenchmarkLargeStore compares the peak rate of a broker that holds 30 GB with that of an empty one. They take turns,
// since a device is not the same after 30 GB as before, and each time the empty one is a new broker.
func BenchmarkLargeStore(b *testing.B) {
	const turns = 7
	full, w, stored := newRig(b), peak(2*time.Second), storedBytes(30)
	w.WarmUp = time.Second
	full.startBroker(stored+2*logBytes(w), nil)
	full.fill(stored)
	rate := func(r *rig) float64 {
		load := r.prepare(w)
		result := r.run(load, nil)
		r.check(load.Close())
		time.Sleep(3 * time.Second) // For the topic's files to go.
		return result.Publish.Rate
	}
	var fullRates, emptyRates []float64
	for range turns {
		empty := newRig(b)
		empty.startBroker(logBytes(w), nil)
		emptyRates, fullRates = append(emptyRates, rate(empty)), append(fullRates, rate(full))
		empty.cluster.kill()
	}
	b.Logf("messages a second: empty %.0f, full %.0f", emptyRates, fullRates)
	slices.Sort(emptyRates)
	slices.Sort(fullRates)
	b.ReportMetric(emptyRates[turns/2], "empty-messages/s")
	b.ReportMetric(fullRates[turns/2], "full-messages/s")
	b.ReportMetric(fullRates[turns/2]/emptyRates[turns/2], "full/empty")
}

// BenchmarkBacklog drains 10 GB from the disk beside 500,000 live messages a second. The drain starts over whenever it
// is through, so that no quiet stretch flatters the live traffic's latency.
func BenchmarkBacklog(b *testing.B) {
	r, w, stored := newRig(b), paced(500_000, Headline().Partitions, 20*time.Second), storedBytes(10)
	dataDir := *dataDirFlag
	if *bootstrapFlag == "" {
		r.startBroker(stored+logBytes(w), nil)
		dataDir = r.cluster.dir
	} else {
		r.requireSpace(stored+logBytes(w), 1)
		r.servers = []string{*bootstrapFlag}
	}
	backlog, live := r.fill(stored), r.prepare(w)
	r.check(evict(dataDir, backlog.Topic())) // The first eviction may have gigabytes to sync.

	// The drain stands for another process, so it gets a processor of its own in place of one of the live load's.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1))
	ctx, stop := context.WithCancel(r.ctx)
	var drainer errgroup.Group
	finish := sync.OnceValue(func() error { stop(); return drainer.Wait() })
	r.Cleanup(func() { _ = finish() })
	var total loadgen.Drained
	drainer.Go(func() error {
		time.Sleep(w.WarmUp)
		for {
			pass, err := backlog.Drain(ctx)
			total.Bytes, total.Elapsed = total.Bytes+pass.Bytes, total.Elapsed+pass.Elapsed
			if err == nil {
				err = evict(dataDir, backlog.Topic())
			}
			if err != nil {
				return err
			}
		}
	})
	result := r.run(live, nil)
	if err := finish(); !errors.Is(err, context.Canceled) {
		r.check(err)
	}
	r.reportLatency(result)
	r.ReportMetric(float64(total.Bytes)/1e6/total.Elapsed.Seconds(), "drain-MB/s")
	r.ReportMetric(float64(total.Bytes)/stored, "passes")
}

// BenchmarkSustained writes at peak for five minutes while retention keeps 8 GB, and looks at each tenth of that time.
func BenchmarkSustained(b *testing.B) {
	const periods = 10
	r, w, kept := newRig(b), peak(5*time.Minute), storedBytes(8)
	w.WarmUp, w.TopicConfigs = 0, retaining(kept, w.Partitions)
	r.startBroker(2*kept, nil, "log.retention.check.interval.ms=1000")

	var rates, sizes []float64
	var last loadgen.Progress
	period := max(time.Second, w.Duration/periods)
	w.Duration = max(w.Duration, period) + 100*time.Millisecond // So that the last period is reported.
	result := r.run(r.prepare(w), func(p loadgen.Progress) {
		if p.Elapsed >= period*time.Duration(len(rates)+1) {
			rates = append(rates, float64(p.Acknowledged-last.Acknowledged)/(p.Elapsed-last.Elapsed).Seconds())
			sizes, last = append(sizes, r.rss()/1e6), p
		}
	})
	if len(rates) == 0 {
		r.Fatal("no period was measured; give a longer -duration")
	}
	r.Logf("every %v\nmessages/s: %.0f\nMB resident: %.0f", period, rates, sizes)
	r.ReportMetric(result.Publish.Rate, "messages/s")
	r.ReportMetric(slices.Min(rates)/rates[0], "slowest/first")
	r.ReportMetric(sizes[0], "first-MB")
	r.ReportMetric(sizes[len(sizes)-1], "last-MB")
}
