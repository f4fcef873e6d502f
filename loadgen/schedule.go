package loadgen

import (
	"math"
	"time"
)

// maxCatchUp is how long a late sender may go on after the end, at most, before it gives up on the rest.
const maxCatchUp = 5 * time.Second

// A schedule gives each message of one connection its planned send time, counted from the start of the run. The
// warm-up's messages have negative numbers, and the timed ones count from 0.
type schedule struct {
	first, end int64         // The messages are [first, end).
	origin     time.Duration // When message 0 is planned.
	step       float64       // Nanoseconds between messages. With 0, a message is planned for when it can be sent.
	deadline   time.Duration // Nothing is sent from then on.
}

// newSchedule plans one producer's traffic to a broker that leads the given number of partitions. Producers take turns,
// so that together they send evenly.
func newSchedule(w Workload, producer, partitions int) schedule {
	end := w.WarmUp + w.Duration
	if w.Rate == 0 {
		return schedule{end: math.MaxInt64, deadline: end}
	}
	step := float64(time.Second) * float64(w.Producers) * float64(w.Partitions) / (float64(w.Rate) * float64(partitions))
	turn := step * float64(producer) / float64(w.Producers)
	const slack = 1e-6 // Keeps a rounding error from adding a message at the very end.
	return schedule{
		first:    -int64((float64(w.WarmUp) + turn) / step),
		end:      int64(math.Ceil((float64(w.Duration)-turn)/step - slack)),
		origin:   w.WarmUp + time.Duration(turn),
		step:     step,
		deadline: end + min(w.Duration, maxCatchUp),
	}
}

func (s schedule) paced() bool { return s.step > 0 }

// planned returns when message i should be sent, rounded down.
func (s schedule) planned(i int64, now time.Duration) time.Duration {
	if !s.paced() {
		return now
	}
	return s.origin + time.Duration(math.Floor(float64(i)*s.step))
}

// due returns how many messages from next on are to be sent by now, given that next itself is. They stop at the end of
// the warm-up, so that a request is timed either wholly or not at all.
func (s schedule) due(next int64, now time.Duration) int64 {
	if !s.paced() {
		return s.end - next
	}
	end := s.end
	if next < 0 {
		end = 0
	}
	passed := int64(math.Floor(float64(now-s.origin)/s.step)) + 1
	return max(1, min(passed, end)-next)
}
