package bench

import (
	"strings"
	"testing"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"penstock/loadgen"
)

// flow has 2% of its messages at the given latency, and the rest at 1 ms.
func flow(slow time.Duration) loadgen.Flow {
	h := hdrhistogram.New(1, 1e9, 3)
	_ = h.RecordValues(1000, 98)
	_ = h.RecordValues(slow.Microseconds(), 2)
	return loadgen.Flow{Rate: 1_999_900, Latencies: h}
}

func TestVerdict(t *testing.T) {
	type run struct {
		loadgen.Result
		broker *BrokerFacts
	}
	replicated := func(rate int, change func(*run)) func(*run) {
		return func(r *run) {
			r.Workload.Rate, r.broker.Nodes, r.broker.Replicas, r.broker.FewestInSync = rate, 3, 3, 3
			change(r)
		}
	}
	for name, c := range map[string]struct {
		change func(*run)
		want   Outcome
		says   string
	}{
		"the headline":      {func(*run) {}, Met, "1,999,900 messages/s written (200.0 MB/s)"},
		"a slow tail":       {func(r *run) { r.EndToEnd = flow(10 * time.Millisecond) }, Missed, "p99 is 10.0"},
		"a lost record":     {func(r *run) { r.Verification.Read, r.Verification.Lost = 99, 1 }, Missed, "1 lost"},
		"a repeated record": {func(r *run) { r.Verification.Repeated = 1 }, Missed, "1 repeated"},
		"no records":        {func(r *run) { r.Verification = loadgen.Verification{} }, Missed, "FAILED"},
		"a missed rate":     {func(r *run) { r.Publish.Overrun = time.Second }, Missed, "NOT held"},
		"tmpfs":             {func(r *run) { r.broker.FileSystem = "tmpfs" }, MetNotDurably, "NOT DURABLE: tmpfs"},
		"ramfs":             {func(r *run) { r.broker.FileSystem = "ramfs" }, MetNotDurably, "NOT DURABLE: ramfs"},
		"no syncs":          {func(r *run) { r.broker.Syncs = false }, MetNotDurably, "NOT DURABLE: syncs are off"},
		"another's cluster": {func(r *run) { r.broker = nil }, Met, "syncs before it acknowledges is not known"},
		"a low rate":        {func(r *run) { r.Workload.Rate = 1_999_999 }, Untested, "less than 2,000,000"},
		"no rate":           {func(r *run) { r.Workload.Rate = 0 }, Untested, "as fast as possible"},
		"no rate, and loss": {func(r *run) { r.Workload.Rate, r.Verification.Lost = 0, 1 }, Missed, "1 lost"},

		"replicas":            {replicated(500_000, func(*run) {}), Met, "synced on all 3 replicas"},
		"replicas, faster":    {replicated(3_000_000, func(*run) {}), Met, "3 replicas on one machine, 500,000 messages a second"},
		"replicas, slower":    {replicated(499_999, func(*run) {}), Untested, "less than 500,000"},
		"replicas, no syncs":  {replicated(500_000, func(r *run) { r.broker.Syncs = false }), MetNotDurably, "syncs are off"},
		"a replica behind":    {replicated(500_000, func(r *run) { r.broker.FewestInSync = 2 }), Missed, "NOT on every replica"},
		"replicas, low peak":  {replicated(0, func(r *run) { r.Publish.Rate = 3e6 }), Missed, "the peak is 1,999,900"},
		"replicas, high peak": {replicated(0, func(r *run) { r.Publish.Rate, r.EndToEnd.Rate = 2e6, 2e6 }), Met, "at peak"},
	} {
		r := run{
			loadgen.Result{
				Workload: Headline(), Publish: flow(time.Millisecond), EndToEnd: flow(9 * time.Millisecond),
				Verification: loadgen.Verification{Acknowledged: 100, Read: 100},
			},
			&BrokerFacts{Volume: Volume{Device: "/dev/sda", FileSystem: "ext4"}, Syncs: true},
		}
		c.change(&r)
		report := newReport(&r.Result, 0.5, r.broker)
		if report.Verdict.Outcome != c.want || !strings.Contains(report.Text(), c.says) {
			t.Errorf("%s: want %q and %q in:\n%s", name, c.want, c.says, report.Text())
		}
	}
}
