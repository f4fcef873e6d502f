package loadgen

import (
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

const (
	maxLatencyMicros = int64(time.Hour / time.Microsecond)
	// Messages whose latencies differ by less than one part in this many are recorded together, at the worst of them.
	latencyGrain = 1000
)

// newHistogram returns a histogram of microseconds, with three significant digits.
func newHistogram() *hdrhistogram.Histogram { return hdrhistogram.New(1, maxLatencyMicros, 3) }

// A meter times messages at one point of their journey. It belongs to one goroutine.
type meter struct {
	warmUp    time.Duration
	latencies *hdrhistogram.Histogram
	arrived   int64         // Timed messages.
	last      time.Duration // When the last of them arrived.
}

func newMeter(warmUp time.Duration) *meter {
	return &meter{warmUp: warmUp, latencies: newHistogram()}
}

// arrive notes count messages, planned step nanoseconds apart from first on, that got here at now.
func (m *meter) arrive(first time.Duration, step float64, count int64, now time.Duration) {
	if first < m.warmUp {
		return
	}
	m.arrived += count
	m.last = now
	m.record(now-first, step, count)
}

// record adds count latencies: the longest, and others that are each step nanoseconds shorter. It only rounds up.
func (m *meter) record(longest time.Duration, step float64, count int64) {
	for done := int64(0); done < count; {
		latency := longest - time.Duration(float64(done)*step)
		together := count - done
		if step > 0 {
			together = min(together, 1+max(0, int64(float64(latency/latencyGrain)/step)))
		}
		micros := int64((latency + time.Microsecond - 1) / time.Microsecond)
		_ = m.latencies.RecordValues(min(max(micros, 1), maxLatencyMicros), together) // Fails only out of range.
		done += together
	}
}

// merge adds what another meter has seen.
func (m *meter) merge(other *meter) {
	m.latencies.Merge(other.latencies)
	m.arrived += other.arrived
	m.last = max(m.last, other.last)
}

// flow sums up a timed period. The period stretches until its last message has arrived.
func (m *meter) flow(duration time.Duration) Flow {
	elapsed := max(duration, m.last-m.warmUp)
	return Flow{Rate: float64(m.arrived) / elapsed.Seconds(), Overrun: elapsed - duration, Latencies: m.latencies}
}
