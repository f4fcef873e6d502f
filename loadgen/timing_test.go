package loadgen

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestScheduleSendsEachMessageOnceAndNeverEarly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := Workload{
			Rate: rapid.IntRange(1, 3_000_000).Draw(t, "rate"), Producers: rapid.IntRange(1, 7).Draw(t, "producers"), Partitions: 1,
			WarmUp: time.Duration(rapid.IntRange(0, 2).Draw(t, "warm-up")) * time.Second, Duration: time.Second,
		}
		var timed int64
		for producer := range w.Producers {
			s := newSchedule(w, producer, 1)
			for next := s.first; next < s.end; {
				first := s.planned(next, 0)
				now := first + time.Duration(rapid.Int64Range(1e7, 1e9).Draw(t, "lateness"))
				n := s.due(next, now)
				last := s.planned(next+n-1, 0)
				if first < -time.Nanosecond || last > now || last >= w.WarmUp+w.Duration || (first < w.WarmUp) != (last < w.WarmUp) {
					t.Fatalf("at %v, a request covers %v to %v", now, first, last)
				}
				if first >= w.WarmUp {
					timed += n
				}
				next += n
			}
		}
		if timed != int64(w.Rate) {
			t.Fatalf("%d messages in a second", timed)
		}
	})
}

func TestMeterErrsOnlyUpwardAndOnlySlightly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		step, count := rapid.Float64Range(0, 5000).Draw(t, "step"), rapid.Int64Range(1, 2000).Draw(t, "count")
		longest := time.Duration(step*float64(count)) + time.Duration(rapid.Int64Range(1, 2e9).Draw(t, "shortest"))
		m := newMeter(0)
		m.arrive(0, step, count, longest)
		i := rapid.Int64Range(0, count-1).Draw(t, "message")
		exact := longest - time.Duration(float64(i)*step)
		got := m.flow(time.Second).Percentile(100 * float64(count-i) / float64(count))
		if m.latencies.TotalCount() != count || got < exact || got > exact+exact/450+2*time.Microsecond {
			t.Fatalf("%d entries; message %d took %v and is recorded at %v", m.latencies.TotalCount(), i, exact, got)
		}
	})
}

func TestRateIsHeldOnlyIfBothEndsKeptUp(t *testing.T) {
	w := Workload{Rate: 1000, Duration: 10 * time.Second}
	flow := func(last time.Duration) Flow {
		m := newMeter(0)
		m.arrive(0, 1e6, 10_000, last)
		return m.flow(w.Duration)
	}
	prompt, late := flow(10_100*time.Millisecond), flow(20*time.Second)
	if late.Rate != 500 {
		t.Errorf("a run that took twice as long has rate %v", late.Rate)
	}
	for want, results := range map[bool][]Result{
		true: {{Workload: w, Publish: prompt, EndToEnd: prompt}},
		false: {
			{Workload: w, Publish: late, EndToEnd: prompt},
			{Workload: w, Publish: prompt, EndToEnd: late},
			{Workload: w, Publish: prompt, EndToEnd: prompt, Unsent: 1},
		},
	} {
		for i, result := range results {
			if result.RateHeld() != want {
				t.Errorf("case %d: held is not %t", i, want)
			}
		}
	}
}
