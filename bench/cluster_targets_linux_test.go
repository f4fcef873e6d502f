package bench

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"penstock/loadgen"
)

func anyPartition(kadm.PartitionDetail) bool { return true }
func inSync(p kadm.PartitionDetail) bool     { return len(p.ISR) == len(p.Replicas) }

// BenchmarkFailover finds the longest gap in a partition's acknowledgements while something befalls a node of three.
func BenchmarkFailover(b *testing.B) {
	// The client gives up on a produce after the sum of the first two, and on a handshake after the second. That one is
	// short because franz-go may try a dozen handshakes with a paused node before it asks another for metadata.
	impatient := []kgo.Opt{
		kgo.ProduceRequestTimeout(900 * time.Millisecond), kgo.RequestTimeoutOverhead(100 * time.Millisecond), kgo.DialTimeout(time.Second),
	}
	for _, c := range []struct {
		name       string
		signal     syscall.Signal
		controller bool
		partitions int
		opts       []kgo.Opt
	}{
		{"kill-controller", syscall.SIGKILL, true, mostPulsed, nil},
		{"kill-other", syscall.SIGKILL, false, mostPulsed, nil},
		{"pause-controller", syscall.SIGSTOP, true, mostPulsed, impatient},
		{"pause-other", syscall.SIGSTOP, false, mostPulsed, impatient},
		{"kill-among-10000", syscall.SIGKILL, true, 10_000, nil},
	} {
		b.Run(c.name, func(b *testing.B) {
			r, topic, partitions := failoverRig(b, c.partitions)
			admin := r.client()
			var victim *broker
			r.reportTime(r.longestGap(topic, partitions, func() {
				if victim, _ = r.controller(admin); !c.controller {
					victim = r.after(victim)
				}
				must(r, victim.process.Signal(c.signal))
				if c.signal == syscall.SIGSTOP { // Much of this gap is the client's, so the cluster's share is timed too.
					began := time.Now()
					r.awaitDeposed(admin, topic, victim)
					r.reportTime(time.Since(began), "elected")
				}
			}, c.opts...), "gap")
			r.awaitDeposed(admin, topic, victim)
		})
	}
	b.Run("rolling-restart", func(b *testing.B) {
		r, topic, partitions := failoverRig(b, mostPulsed)
		admin := r.client()
		r.reportTime(r.longestGap(topic, partitions, func() {
			for _, node := range r.cluster.brokers {
				must(r, node.process.Signal(syscall.SIGTERM))
				select {
				case <-node.exited:
				case <-time.After(startTimeout):
					r.check(fmt.Errorf("node %d ignores SIGTERM", node.id))
				}
				r.check(r.cluster.start(r.ctx))
				r.awaitPartitions(admin, topic, inSync)
			}
		}), "gap")
	})
}

// failoverRig has a topic with a message in each partition.
func failoverRig(b *testing.B, partitions int) (*rig, string, int) {
	r, w := newRig(b), paced(10_000, partitions, time.Minute)
	r.startReplicated(mostCopies, &w, 0)
	load := r.prepare(w)
	_, err := load.Probe(r.ctx)
	r.check(err)
	return r, load.Topic(), w.Partitions
}

// BenchmarkClusterPeak writes to three replicas as fast as it can, alone and with a consumer that verifies every record.
func BenchmarkClusterPeak(b *testing.B) {
	for consumers, name := range []string{"write", "write-and-read"} {
		b.Run(name, func(b *testing.B) {
			r, w := newRig(b), peak(8*time.Second)
			w.Consumers = consumers
			r.startReplicated(mostCopies, &w, 0)
			load := r.prepare(w)
			before := r.cluster.usage()
			result := r.run(load, nil)
			r.ReportMetric(r.cluster.usage().coresSince(before), "broker-cores")
			r.ReportMetric(result.Publish.Rate, "messages/s")
			if consumers > 0 {
				r.ReportMetric(result.EndToEnd.Rate, "read/s")
			}
			fewest, err := load.FewestInSync(r.ctx)
			r.check(err)
			r.ReportMetric(float64(fewest), "in-sync")
		})
	}
}

// BenchmarkSteady writes to three replicas at peak for ten minutes, while retention keeps 2 GB in each, and fails if the
// cluster takes that load for a fault.
func BenchmarkSteady(b *testing.B) {
	r, w, kept := newRig(b), peak(10*time.Minute), storedBytes(2)
	w.WarmUp, w.TopicConfigs = 0, retaining(kept, w.Partitions)
	r.startReplicated(mostCopies, &w, 2*kept, "log.retention.check.interval.ms=1000")
	load, admin := r.prepare(w), r.client()
	first := r.awaitPartitions(admin, load.Topic(), inSync)
	_, firstTerm := r.controller(admin)

	// An ISR might shrink and grow again between two looks, so the nodes' logs are read too.
	previous, changes := first, 0
	look := func(loadgen.Progress) {
		current := r.awaitPartitions(admin, load.Topic(), anyPartition)
		for i, p := range current {
			if !slices.Equal(p.ISR, previous[i].ISR) {
				changes++
			}
		}
		previous = current
	}
	result, err := load.Run(r.ctx, look)
	look(loadgen.Progress{})
	changes = max(changes, r.logged("dropping followers", "fencing a node"))
	var elections int32
	for i, p := range previous {
		elections += p.LeaderEpoch - first[i].LeaderEpoch
	}
	_, term := r.controller(admin)
	if err != nil {
		r.Errorf("the load ended early: %v", err)
	} else {
		r.Logf("%s messages a second", grouped(result.Publish.Rate))
		r.ReportMetric(result.Publish.Rate, "messages/s")
	}
	if err != nil || elections > 0 || changes > 0 || term != firstTerm {
		r.check(fmt.Errorf("%d elections, %d ISR changes, %d new Raft terms", elections, changes, term-firstTerm))
	}
	r.ReportMetric(float64(elections), "elections")
	r.ReportMetric(float64(changes), "ISR-changes")
	r.ReportMetric(float64(term-firstTerm), "new-terms")
}

// logged counts how often the nodes have logged any of the phrases.
func (r *rig) logged(phrases ...string) (count int) {
	for _, node := range r.cluster.brokers {
		for _, phrase := range phrases {
			count += strings.Count(node.log(), phrase)
		}
	}
	return count
}

// BenchmarkHundred forms a cluster of 100 processes with 1,000 partitions, loads it, lets it idle, and kills a node.
func BenchmarkHundred(b *testing.B) {
	r, w := newRig(b), paced(400, 1000, 10*time.Second)
	w.MessageBytes = 10_000 // Few and large, since each batch wakes three processes and makes them sync, all on this machine.
	listening := r.startReplicated(100, &w, 0)
	began, admin := time.Now().Add(-listening), r.client()
	r.await(func(ctx context.Context) error {
		brokers, err := kadm.NewClient(admin).ListBrokers(ctx)
		if err == nil && len(brokers) < len(r.servers) {
			err = fmt.Errorf("only %d nodes have joined", len(brokers))
		}
		return err
	})
	load := r.prepare(w)
	formed := time.Since(began)
	r.reportTime(listening, "listening")
	r.reportTime(formed, "formed")
	r.Logf("formed in %v", formed) // A later failure hides the metrics.

	time.Sleep(w.WarmUp) // For the followers to connect.
	r.reportLatency(r.run(load, nil))

	time.Sleep(w.WarmUp)
	before := r.cluster.usage()
	time.Sleep(w.Duration)
	idle := r.cluster.usage()
	r.ReportMetric(idle.coresSince(before), "idle-cores")
	r.ReportMetric(float64(idle.rss)/1e6, "idle-MB")
	r.Logf("idles on %.2f cores", idle.coresSince(before))
	r.ReportMetric(float64(r.logged("fencing a node")), "fenced-by-mistake")

	victim := r.cluster.brokers[r.awaitPartitions(admin, load.Topic(), inSync)[0].Leader-1] // Partition 0 is always among those timed.
	r.reportTime(r.longestGap(load.Topic(), w.Partitions, victim.kill), "gap")
	r.awaitDeposed(admin, load.Topic(), victim)
}
