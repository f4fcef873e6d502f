package bench

import (
	"fmt"
	"time"
)

// The claim, and the figures that it is taken to mean: the rate is written and read, and the latency is the end-to-end p99.
const (
	claim          = "millions of messages a second, under 10 ms"
	claimedRate    = 2_000_000
	claimedLatency = 10 * time.Millisecond
)

// Outcome is what a run showed of the claim.
type Outcome string

// Only Met and MetNotDurably show the claim, and only Missed is a failure.
const (
	Met           Outcome = "met"
	MetNotDurably Outcome = "met, but not durably"
	Missed        Outcome = "missed"
	// Untested is a sound run that did not ask for millions of messages a second.
	Untested Outcome = "not tested"
)

// Verdict judges a run against the claim.
type Verdict struct {
	Claim   string   `json:"claim"`
	Outcome Outcome  `json:"outcome"`
	Reasons []string `json:"reasons,omitempty"`
}

func (r *Report) judge() Verdict {
	verdict := func(outcome Outcome, reasons ...string) Verdict { return Verdict{claim, outcome, reasons} }
	switch misses := r.misses(); {
	case len(misses) > 0:
		return verdict(Missed, misses...)
	case r.Workload.Rate == 0:
		return verdict(Untested, "without a rate there is no schedule to time latency from")
	case r.Workload.Rate < claimedRate:
		return verdict(Untested, fmt.Sprintf("the run held its rate and latency, but asked for less than %s messages a second", grouped(claimedRate)))
	case r.Broker == nil:
		return verdict(Met, "whether that cluster syncs before it acknowledges is not known")
	case !r.Broker.Durable:
		return verdict(MetNotDurably, r.Broker.weakness())
	}
	return verdict(Met)
}

func (r *Report) misses() (misses []string) {
	if !r.Verification.Passed() {
		misses = append(misses, "the records read are not those that were acknowledged")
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
