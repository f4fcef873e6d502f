package loadgen

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/goleak"

	"penstock/engine/batch"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// brief is 2,000 timed messages after 500 others.
func brief() Workload {
	return Workload{
		Rate: 10_000, MessageBytes: 100, Partitions: 3, Producers: 1, Consumers: 1,
		Linger: time.Millisecond, WarmUp: 50 * time.Millisecond, Duration: 200 * time.Millisecond,
	}
}

func prepare(t *testing.T, servers []string, w Workload) *Load {
	t.Helper()
	load, err := Prepare(t.Context(), servers, w)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(load.Abandon)
	return load
}

func mustRun(t *testing.T, load *Load) *Result {
	t.Helper()
	result, err := load.Run(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestEveryMessageIsSentTimedAndReadBack(t *testing.T) {
	for name, c := range map[string]struct {
		nodes int
		tweak func(*Workload, *mock)
	}{
		"one of each":         {1, func(*Workload, *mock) {}},
		"many of each":        {2, func(w *Workload, _ *mock) { w.Partitions, w.Producers, w.Consumers = 5, 4, 3 }},
		"10,000 partitions":   {1, func(w *Workload, _ *mock) { w.Partitions = 10_000 }},
		"the smallest values": {1, func(w *Workload, _ *mock) { w.MessageBytes = stampBytes }},
		"sessions declined":   {1, func(_ *Workload, m *mock) { m.noSessions = true }},
		"a topic slow to spread": {2, func(w *Workload, m *mock) {
			w.Partitions, m.unknownTo = 4, func(n int) bool { return n < 12 && n%3 != 0 }
		}},
		"sessions dropped": {1, func(_ *Workload, m *mock) { m.forgetEvery = 2 }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m, servers := startMock(t, c.nodes)
			w := brief()
			c.tweak(&w, m)
			result := mustRun(t, prepare(t, servers, w))
			if !result.Verification.Passed() {
				t.Errorf("verification: %+v", result.Verification)
			}
			if publish, read := result.Publish.Latencies.TotalCount(), result.EndToEnd.Latencies.TotalCount(); publish != 2000 || read != 2000 {
				t.Errorf("timed %d acknowledgements and %d reads, want 2000 of each", publish, read)
			}
		})
	}
}

func TestRunUsesOneSessionAndLeavesNothing(t *testing.T) {
	m, servers := startMock(t, 1)
	w := brief()
	w.TopicConfigs = map[string]string{"retention.bytes": "1000", "segment.ms": "5"}
	load := prepare(t, servers, w)
	mustRun(t, load)
	if err := load.Close(); err != nil {
		t.Fatal(err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.fullFetches != 1 || len(m.sessions) != 0 || m.topic != "" {
		t.Errorf("%d full fetches; left %d sessions and topic %q", m.fullFetches, len(m.sessions), m.topic)
	}
	if m.configs["retention.bytes"] != "1000" || m.configs["segment.ms"] != "5" {
		t.Errorf("topic configs: %v", m.configs)
	}
}

func resealed(b batch.Batch) []batch.Batch {
	binary.BigEndian.PutUint32(b[17:], crc32.Checksum(b[21:], castagnoli))
	return []batch.Batch{b}
}

func TestVerificationNamesEachFault(t *testing.T) {
	// Each fault strikes the first batch of partition 0, which holds n records.
	for name, c := range map[string]struct {
		fault func(b batch.Batch) []batch.Batch
		want  func(n int64) Verification
	}{
		"dropped": {
			func(batch.Batch) []batch.Batch { return nil },
			func(n int64) Verification { return Verification{Lost: n} },
		},
		"repeated": {
			func(b batch.Batch) []batch.Batch { return []batch.Batch{b, b} },
			func(n int64) Verification { return Verification{Repeated: n} },
		},
		"a header bit flipped": {
			func(b batch.Batch) []batch.Batch { b[30] ^= 1; return []batch.Batch{b} },
			func(n int64) Verification { return Verification{Corrupt: n, Lost: n} },
		},
		"a value changed under a good CRC": {
			func(b batch.Batch) []batch.Batch { b[len(b)-2] ^= 1; return resealed(b) },
			func(n int64) Verification { return Verification{Corrupt: n, Lost: n} },
		},
		"credited to another producer": {
			func(b batch.Batch) []batch.Batch { b[44] ^= 1; return resealed(b) },
			func(n int64) Verification { return Verification{Foreign: n, Lost: n} },
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m, servers := startMock(t, 1)
			var want Verification
			m.store = func(n int, b batch.Batch) []batch.Batch {
				if n > 1 {
					return []batch.Batch{b}
				}
				want = c.want(int64(b.Count()))
				return c.fault(b)
			}
			expectFaults(t, m, servers, &want)
		})
	}
}

func TestVerificationSeesBatchesSwapped(t *testing.T) {
	m, servers := startMock(t, 1)
	var want Verification
	var held batch.Batch
	m.store = func(n int, b batch.Batch) []batch.Batch {
		switch n {
		case 1:
			held, want.Reordered = b, int64(b.Count())
			return nil
		case 2:
			return []batch.Batch{b, held}
		}
		return []batch.Batch{b}
	}
	expectFaults(t, m, servers, &want)
}

// No later batch gives this loss away.
func TestVerificationSeesALostEnd(t *testing.T) {
	m, servers := startMock(t, 1)
	var want Verification
	m.store = func(n int, b batch.Batch) []batch.Batch {
		if n == 1 {
			return []batch.Batch{b}
		}
		want.Lost += int64(b.Count())
		return nil
	}
	expectFaults(t, m, servers, &want)
}

// expectFaults runs a load, during which the mock fills in want.
func expectFaults(t *testing.T, m *mock, servers []string, want *Verification) {
	t.Helper()
	w := brief()
	w.Rate, w.Duration = 2000, 500*time.Millisecond
	got := mustRun(t, prepare(t, servers, w)).Verification
	m.mu.Lock()
	defer m.mu.Unlock()
	want.Acknowledged, want.Read = got.Acknowledged, got.Acknowledged-want.Lost
	if got != *want || got.Passed() {
		t.Errorf("got  %+v, passed: %t\nwant %+v", got, got.Passed(), *want)
	}
}

// A generator that timed from the real send would see five slow requests here, and nothing else.
func TestAStallDelaysEveryMessagePlannedDuringIt(t *testing.T) {
	const stall = 400 * time.Millisecond
	m, servers := startMock(t, 1)
	m.onProduce = func(n int) int16 {
		if n == 1 {
			time.Sleep(stall)
		}
		return 0
	}
	w := brief()
	w.WarmUp, w.Duration = 0, 2*stall
	result := mustRun(t, prepare(t, servers, w))

	// The first half of the messages waited for anything from the whole stall to none of it. A slow machine only adds.
	for _, flow := range []Flow{result.Publish, result.EndToEnd} {
		for percentile, least := range map[float64]time.Duration{100: stall, 87.6: stall * 3 / 4, 75.1: stall / 2, 62.6: stall / 4} {
			if got := flow.Percentile(percentile); got < least {
				t.Errorf("p%v is %v, want at least %v", percentile, got, least)
			}
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.mostInFlight > maxInFlight {
		t.Errorf("%d requests were in flight", m.mostInFlight)
	}
	if m.produces > int((w.Duration-stall)/w.Linger)+2*maxInFlight {
		t.Errorf("%d requests: the backlog did not go in larger batches", m.produces)
	}
}

func TestMessagesNeverSentCountAgainstTheRun(t *testing.T) {
	w := brief()
	m, servers := startMock(t, 1)
	m.onProduce = func(n int) int16 {
		if n == 1 {
			time.Sleep(3 * w.Duration)
		}
		return 0
	}
	result := mustRun(t, prepare(t, servers, w))
	if result.RateHeld() || result.Unsent == 0 || result.Publish.Rate >= float64(w.Rate) {
		t.Errorf("held: %t, unsent: %d, rate: %v", result.RateHeld(), result.Unsent, result.Publish.Rate)
	}
	if count, median := result.EndToEnd.Latencies.TotalCount(), result.EndToEnd.Percentile(50); count != 2000 || median < w.Duration {
		t.Errorf("timed %d messages, with a median of %v", count, median)
	}
}

func TestUnpacedRunIsVerified(t *testing.T) {
	_, servers := startMock(t, 1)
	w := brief()
	w.Rate, w.WarmUp, w.Duration = 0, 0, 100*time.Millisecond
	if result := mustRun(t, prepare(t, servers, w)); !result.Verification.Passed() || result.RateHeld() || result.Publish.Rate == 0 {
		t.Errorf("%+v", result)
	}
}

func TestDrainReadsWhatFillStored(t *testing.T) {
	_, servers := startMock(t, 2)
	load := prepare(t, servers, brief())
	if err := load.Fill(t.Context(), 3_000_000); err != nil {
		t.Fatal(err)
	}
	drained, err := load.Drain(t.Context())
	if err != nil || drained.Messages != 30_003 || drained.Bytes < 3_000_300 {
		t.Errorf("drained %+v: %v", drained, err)
	}
	if v := mustRun(t, load).Verification; !v.Passed() {
		t.Errorf("a later run did not start at the end: %+v", v)
	}
}

func TestProbeWritesAndReadsEveryPartition(t *testing.T) {
	m, servers := startMock(t, 1)
	load := prepare(t, servers, brief())
	before := time.Now()
	served, err := load.Probe(t.Context())
	if err != nil || !served.After(before) || served.After(time.Now()) {
		t.Errorf("served at %v: %v", served, err)
	}
	m.mu.Lock()
	if m.end(0) != 1 || m.end(1) != 1 || m.end(2) != 1 {
		t.Errorf("logs: %v", m.logs)
	}
	m.store = func(int, batch.Batch) []batch.Batch { return nil }
	m.mu.Unlock()
	if _, err := load.Probe(t.Context()); err == nil {
		t.Error("a lost message went unnoticed")
	}
}

func TestARefusalFailsTheRun(t *testing.T) {
	m, servers := startMock(t, 1)
	m.onProduce = func(int) int16 { return kerr.KafkaStorageError.Code }
	if _, err := prepare(t, servers, brief()).Run(t.Context(), nil); !errors.Is(err, kerr.KafkaStorageError) {
		t.Errorf("got %v", err)
	}
}

func TestCancellationEndsTheRun(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	m, servers := startMock(t, 1)
	m.onProduce = func(int) int16 { cancel(); return 0 }
	w := brief()
	w.Duration = time.Hour
	if _, err := prepare(t, servers, w).Run(ctx, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestPrepareNamesAServerThatHangsUp(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			_ = socket.Close()
		}
	}()
	address := listener.Addr().String()
	if _, err := Prepare(t.Context(), []string{address}, brief()); err == nil || !strings.Contains(err.Error(), address) {
		t.Errorf("got %v", err)
	}
}
