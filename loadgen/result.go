package loadgen

import (
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// Result is what a run measured.
type Result struct {
	Workload Workload
	Started  time.Time
	// Publish runs from a message's planned send time to its acknowledgement, and EndToEnd to its arrival at a consumer.
	Publish, EndToEnd Flow
	// Unsent counts the messages that the producers gave up on. They are in the histograms with the time that they had
	// waited by then.
	Unsent int64
	// MessagesPerBatch is the mean over the whole run.
	MessagesPerBatch float64
	Verification     Verification
}

// RateHeld reports whether a paced run sent every message, and was through with them within 1% of its duration.
func (r *Result) RateHeld() bool {
	return r.Workload.Rate > 0 && r.Unsent == 0 && max(r.Publish.Overrun, r.EndToEnd.Overrun) <= r.Workload.Duration/100
}

// Flow describes the messages planned after the warm-up, at one point of their journey.
type Flow struct {
	// Rate is messages a second, over the duration and the overrun.
	Rate float64
	// Overrun is how long after the end of the duration the last message arrived.
	Overrun time.Duration
	// Latencies has one entry a message, in microseconds.
	Latencies *hdrhistogram.Histogram
}

// Percentile returns the latency that p percent of the messages did not exceed.
func (f Flow) Percentile(p float64) time.Duration {
	return time.Duration(f.Latencies.ValueAtPercentile(p)) * time.Microsecond
}

// Verification compares the records read with those acknowledged, the warm-up's included.
type Verification struct {
	Acknowledged int64 `json:"acknowledged"`
	// Read counts the records that came back intact, each once.
	Read int64 `json:"read"`
	// Lost records were acknowledged and never came back intact.
	Lost     int64 `json:"lost"`
	Repeated int64 `json:"repeated"`
	// Reordered records came after a later one of the same producer and partition.
	Reordered int64 `json:"reordered"`
	// Corrupt records were in a batch with a wrong CRC, or with other bytes than were sent.
	Corrupt int64 `json:"corrupt"`
	// Foreign records were not sent by this run.
	Foreign int64 `json:"foreign"`
}

// Passed reports whether exactly the acknowledged records were read, intact and in order.
func (v Verification) Passed() bool {
	return v.Acknowledged > 0 && v == Verification{Acknowledged: v.Acknowledged, Read: v.Acknowledged}
}

// Progress is the state of a run that is under way. Its counts include the warm-up.
type Progress struct {
	Elapsed            time.Duration
	Acknowledged, Read int64
}
