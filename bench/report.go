package bench

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"

	"penstock/loadgen"
)

// Report is a run's result, as its JSON shows it.
type Report struct {
	Workload         loadgen.Workload     `json:"workload"`
	RateHeld         bool                 `json:"rateHeld"`
	Unsent           int64                `json:"unsent"`
	MessagesPerBatch float64              `json:"messagesPerBatch"`
	Publish          Flow                 `json:"publish"`
	EndToEnd         Flow                 `json:"endToEnd"`
	Verification     loadgen.Verification `json:"verification"`
	HostCores        int                  `json:"hostCores"`
	GeneratorCores   float64              `json:"generatorCores,omitempty"`
	// Broker is nil for a cluster that was already running.
	Broker  *BrokerFacts `json:"broker,omitempty"`
	Verdict Verdict      `json:"verdict"`
}

// Flow sums up the timed messages at one point of their journey.
type Flow struct {
	MessagesPerSecond float64 `json:"messagesPerSecond"`
	P50Micros         int64   `json:"p50Micros"`
	P99Micros         int64   `json:"p99Micros"`
	P999Micros        int64   `json:"p999Micros"`
	MaxMicros         int64   `json:"maxMicros"`
}

// BrokerFacts describe the brokers that were started for the run. Cores and memory are sums over them.
type BrokerFacts struct {
	Volume
	Nodes    int `json:"nodes"`
	Replicas int `json:"replicas"`
	// FewestInSync is the size of the smallest ISR when the run ended.
	FewestInSync int      `json:"fewestInSync"`
	Overrides    []string `json:"overrides,omitempty"`
	Syncs        bool     `json:"syncs"`
	Durable      bool     `json:"durable"`
	Cores        float64  `json:"cores,omitempty"`
	PeakRSSBytes int64    `json:"peakRssBytes,omitempty"`
}

// weakness says why an acknowledged record would not outlive a power cut. It is empty if one would.
func (b *BrokerFacts) weakness() string {
	switch {
	case b.inMemory():
		return b.FileSystem + " keeps the data in memory"
	case !b.Syncs:
		return "syncs are off"
	}
	return ""
}

func newReport(result *loadgen.Result, generatorCores float64, broker *BrokerFacts) *Report {
	r := &Report{
		Workload: result.Workload, RateHeld: result.RateHeld(), Unsent: result.Unsent, MessagesPerBatch: result.MessagesPerBatch,
		Publish: summarize(result.Publish), EndToEnd: summarize(result.EndToEnd), Verification: result.Verification,
		HostCores: runtime.NumCPU(), GeneratorCores: generatorCores, Broker: broker,
	}
	if broker != nil {
		broker.Durable = broker.weakness() == ""
	}
	r.Verdict = r.judge()
	return r
}

func summarize(f loadgen.Flow) Flow {
	at := func(percentile float64) int64 { return f.Percentile(percentile).Microseconds() }
	return Flow{MessagesPerSecond: f.Rate, P50Micros: at(50), P99Micros: at(99), P999Micros: at(99.9), MaxMicros: at(100)}
}

// Text returns the report for a person to read.
func (r *Report) Text() string {
	var text strings.Builder
	row := func(label, format string, args ...any) {
		fmt.Fprintf(&text, "%-12s%s\n", label, fmt.Sprintf(format, args...))
	}
	w := r.Workload
	row("Workload", "%d-byte messages, %d partitions, %.0f a batch, idempotent, acks=all, %v after %v of warm-up",
		w.MessageBytes, w.Partitions, r.MessagesPerBatch, w.Duration, w.WarmUp)
	row("Throughput", "%s messages/s written (%.1f MB/s), %s read; %s", grouped(r.Publish.MessagesPerSecond),
		r.Publish.MessagesPerSecond*float64(w.MessageBytes)/1e6, grouped(r.EndToEnd.MessagesPerSecond), r.pace())
	row("End to end", "%s", r.EndToEnd.latencies())
	row("Publish", "%s", r.Publish.latencies())
	row("Verified", "%s", verified(r.Verification))
	if r.GeneratorCores > 0 {
		row("Generator", "%.2f of %d cores", r.GeneratorCores, r.HostCores)
	}
	if b := r.Broker; b != nil {
		label, together := "Broker", ""
		if b.Nodes > 1 {
			label, together = "Brokers", ", all together"
			row("Cluster", "%d nodes on this machine and one disk, %d replicas of each partition", b.Nodes, b.Replicas)
		}
		if b.Cores > 0 {
			row(label, "%.2f of %d cores, %.0f MB resident at most%s", b.Cores, r.HostCores, float64(b.PeakRSSBytes)/1e6, together)
		}
		if len(b.Overrides) > 0 {
			row("Overrides", "%s", strings.Join(b.Overrides, " "))
		}
		row("Storage", "%s, %s; %s", b.Device, b.FileSystem, b.durability())
	}
	fmt.Fprintf(&text, "\n%q: %s\n", r.Verdict.Claim, strings.ToUpper(string(r.Verdict.Outcome)))
	for _, reason := range r.Verdict.Reasons {
		fmt.Fprintf(&text, "  %s\n", reason)
	}
	return text.String()
}

func (r *Report) pace() string {
	switch {
	case r.Workload.Rate == 0:
		return "as fast as possible"
	case r.RateHeld:
		return "the rate of " + grouped(r.Workload.Rate) + " was held"
	}
	return fmt.Sprintf("the rate of %s was NOT held (%s never sent)", grouped(r.Workload.Rate), grouped(r.Unsent))
}

func (b *BrokerFacts) durability() string {
	switch {
	case !b.Durable:
		return "the result is NOT DURABLE: " + b.weakness()
	case b.FewestInSync < b.Replicas:
		return "every message was synced before it was acknowledged, but NOT on every replica"
	case b.Replicas > 1:
		return fmt.Sprintf("every message was synced on all %d replicas before it was acknowledged", b.Replicas)
	}
	return "every message was synced before it was acknowledged"
}

func (b *BrokerFacts) brokers() string {
	if b.Nodes == 1 {
		return "a broker"
	}
	return fmt.Sprintf("%d brokers", b.Nodes)
}

func (f Flow) latencies() string {
	return fmt.Sprintf("p50 %s   p99 %s   p99.9 %s   max %s", millis(f.P50Micros), millis(f.P99Micros), millis(f.P999Micros), millis(f.MaxMicros))
}

func verified(v loadgen.Verification) string {
	if v.Passed() {
		return fmt.Sprintf("all %s acknowledged records were read back intact, once and in order", grouped(v.Acknowledged))
	}
	return fmt.Sprintf("FAILED: of %s acknowledged records, %s lost, %s repeated, %s reordered, %s corrupt; %s from elsewhere",
		grouped(v.Acknowledged), grouped(v.Lost), grouped(v.Repeated), grouped(v.Reordered), grouped(v.Corrupt), grouped(v.Foreign))
}

func millis(micros int64) string { return fmt.Sprintf("%.2f ms", float64(micros)/1000) }

// grouped writes the whole part of a number that is not negative, with commas between its thousands.
func grouped[N int | int64 | float64](n N) string {
	digits := strconv.FormatInt(int64(n), 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
