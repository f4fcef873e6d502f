package bench

import (
	"fmt"
	"time"
)

// The figures that the claims are taken to mean: a rate is written and read, and the latency is the end-to-end p99.
const (
	claimedRate    = 2_000_000
	claimedLatency = 10 * time.Millisecond
	// ReplicatedRate is the rate at which the latency is claimed when all the replicas share one machine.
	ReplicatedRate = 500_000
)

// A claim is what a run is judged by.
type claim struct {
	words string
	rate  int
	peak  bool // The rate is to be reached with no schedule, and latency does not count.
}

// claim picks the one that the run can test. Replicas that share a machine are not said to have both rate and latency.
func (r *Report) claim() claim {
	switch {
	case r.Broker == nil || r.Broker.Replicas <= 1:
		return claim{words: "millions of messages a second, under 10 ms", rate: claimedRate}
	case r.Workload.Rate == 0:
		return claim{fmt.Sprintf("%d replicas on one machine, 2 million messages a second at peak", r.Broker.Replicas), claimedRate, true}
	}
	return claim{words: fmt.Sprintf("%d replicas on one machine, 500,000 messages a second, under 10 ms", r.Broker.Replicas), rate: ReplicatedRate}
}

// Outcome is what a run showed of the claim.
type Outcome string

// Only Met and MetNotDurably show the claim, and only Missed is a failure.
const (
	Met           Outcome = "met"
	MetNotDurably Outcome = "met, but not durably"
	Missed        Outcome = "missed"
	// Untested is a sound run that did not ask for the claimed rate.
	Untested Outcome = "not tested"
)

// Verdict judges a run against the claim.
type Verdict struct {
	Claim   string   `json:"claim"`
	Outcome Outcome  `json:"outcome"`
	Reasons []string `json:"reasons,omitempty"`
}

func (r *Report) judge() Verdict {
	c := r.claim()
	verdict := func(outcome Outcome, reasons ...string) Verdict { return Verdict{c.words, outcome, reasons} }
	switch misses := r.misses(c); {
	case len(misses) > 0:
		return verdict(Missed, misses...)
	case !c.peak && r.Workload.Rate == 0:
		return verdict(Untested, "without a rate there is no schedule to time latency from")
	case !c.peak && r.Workload.Rate < c.rate:
		return verdict(Untested, fmt.Sprintf("the run held its rate and latency, but asked for less than %s messages a second", grouped(c.rate)))
	case r.Broker == nil:
		return verdict(Met, "whether that cluster syncs before it acknowledges is not known")
	case !r.Broker.Durable:
		return verdict(MetNotDurably, r.Broker.weakness())
	}
	return verdict(Met)
}

func (r *Report) misses(c claim) (misses []string) {
	if !r.Verification.Passed() {
		misses = append(misses, "the records read are not those that were acknowledged")
	}
	if b := r.Broker; b != nil && b.FewestInSync < b.Replicas {
		misses = append(misses, fmt.Sprintf("a partition ended with %d of its %d replicas in sync", b.FewestInSync, b.Replicas))
	}
	if peak := min(r.Publish.MessagesPerSecond, r.EndToEnd.MessagesPerSecond); c.peak && peak < float64(c.rate) {
		misses = append(misses, "the peak is "+grouped(peak)+" messages a second")
	}
	if r.Workload.Rate == 0 {
		return misses
	}
	if !r.RateHeld {
		misses = append(misses, "the rate was not held")
	}
	if p99 := r.EndToEnd.P99Micros; p99 >= claimedLatency.Microseconds() {
		misses = append(misses, "the end-to-end p99 is "+millis(p99))
	}
	return misses
}
