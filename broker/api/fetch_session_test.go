package api

import (
	"errors"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/broker/config"
	"penstock/engine"
	"penstock/engine/batch"
	"penstock/net/wire"
	"penstock/replication"
)

// replicasToFetch returns a manager with one empty topic.
func replicasToFetch(t *testing.T, partitions int) (*replication.Manager, *engine.Engine) {
	r := newRig(t, "")
	n := r.open(1, 0)
	r.create(nil, slices.Repeat([][]int32{{1}}, partitions)...)
	return n.replicas, n.engine
}

// parsedFetch lists the first partitions of the topic.
func parsedFetch(t *testing.T, partitions int, sessionID, epoch int32) *wire.FetchRequest {
	topic := kmsg.FetchRequestTopic{TopicID: rigTopicID}
	for i := range int32(partitions) {
		topic.Partitions = append(topic.Partitions, kmsg.FetchRequestTopicPartition{Partition: i, LastFetchedEpoch: -1})
	}
	body := (&kmsg.FetchRequest{Version: 13, SessionID: sessionID, SessionEpoch: epoch, Topics: []kmsg.FetchRequestTopic{topic}}).AppendTo(nil)
	req, err := wire.ParseFetch(wire.Header{Version: 13, Flexible: true}, body)
	if err != nil {
		t.Fatal(err)
	}
	return &req
}

// settledSession returns a session that has been read and answered, and is still lent out.
func settledSession(t *testing.T, cache *sessionCache, replicas *replication.Manager, partitions int) *fetchSession {
	req := parsedFetch(t, partitions, 0, 0)
	s := cache.open(req)
	s.update(req, replicas, false)
	(&fetchReply{session: s}).read(false)
	s.chooseAnswer(false)
	s.answered()
	return s
}

func testSessionCache() *sessionCache {
	return newSessionCache(&config.Config{FetchSessionSlots: 1000})
}

func TestSessionReadsOnlyActivePartitions(t *testing.T) {
	replicas, _ := replicasToFetch(t, 10_000)
	s := settledSession(t, testSessionCache(), replicas, 10_000)
	if len(s.pending) != 0 {
		t.Fatalf("%d partitions are pending with nothing to tell", len(s.pending))
	}
	wakes := 0
	s.changes.await(func() { wakes++ })
	for i := range int32(150) {
		s.entries[fetchKey{fetchTopic{id: rigTopicID}, 9000 + i%30}].Changed()
	}
	s.update(parsedFetch(t, 20, s.id, 1), replicas, true)
	if len(s.pending) != 50 || wakes != 1 {
		t.Errorf("30 changed and 20 named partitions left %d pending, after %d wake-ups", len(s.pending), wakes)
	}
}

func TestChangeBetweenReadAndParkingWakes(t *testing.T) {
	replicas, _ := replicasToFetch(t, 1)
	s := settledSession(t, testSessionCache(), replicas, 1)
	for range 2 {
		s.collectChanges()
		s.entries[fetchKey{topic: fetchTopic{id: rigTopicID}}].Changed()
		woken := false
		if s.changes.await(func() { woken = true }); !woken {
			t.Fatal("the change was lost")
		}
	}
}

func TestChangeBetweenReadAndWatchingIsListed(t *testing.T) {
	replicas, e := replicasToFetch(t, 3)
	req := parsedFetch(t, 3, 0, wire.NoSession)
	s := privateSession(req)
	s.update(req, replicas, false)
	(&fetchReply{session: s}).read(false)

	var records batch.Builder
	records.Add(batch.Record{})
	written, deleted := s.pending[0].partition, s.pending[2].partition
	if _, _, err := written.Append(records.Build(batch.Options{}), true, 0); err != nil {
		t.Fatal(err)
	}
	for e.Commit(); written.HighWatermark() == 0; {
		time.Sleep(time.Millisecond)
	}
	deleted.Log().Delete()

	s.watchAll(true)
	var changed []int32
	s.changes.drain(func(e *fetchEntry) { changed = append(changed, e.key.index) })
	if slices.Sort(changed); !slices.Equal(changed, []int32{0, 2}) {
		t.Errorf("partitions %d are listed", changed)
	}
}

func TestUnusedSessionsExpire(t *testing.T) {
	replicas, _ := replicasToFetch(t, 3)
	synctest.Test(t, func(t *testing.T) {
		cache := testSessionCache()
		idle, abandoned, parked := settledSession(t, cache, replicas, 3), settledSession(t, cache, replicas, 3), settledSession(t, cache, replicas, 3)
		cache.release(idle, time.Now())
		cache.release(abandoned, time.Now())
		(&fetcher{cache: cache, sessionID: abandoned.id}).close()

		wantWatching := func(after time.Duration, want ...bool) {
			t.Helper()
			time.Sleep(after + sessionSweepInterval)
			synctest.Wait()
			cache.mu.Lock()
			defer cache.mu.Unlock()
			for i, s := range []*fetchSession{idle, abandoned, parked} {
				if cached := cache.sessions[s.id] != nil; cached != want[i] || (s.bound > 0) != want[i] {
					t.Errorf("session %d: cached %v, with %d watches", i, cached, s.bound)
				}
			}
		}
		wantWatching(sessionReconnectTime, true, false, true)
		wantWatching(sessionIdleTime, false, false, true)
		cache.release(parked, time.Now())
		wantWatching(sessionIdleTime, false, false, false)
		if cache.sweeping || !cache.cached.TryAcquire(maxCachedEntries) {
			t.Error("an empty cache still sweeps, or has lost some of its budget")
		}
	})
}

func TestSessionCacheBoundsItsEntries(t *testing.T) {
	cache := testSessionCache()
	quarter := &wire.FetchRequest{Listed: maxCachedEntries / 4}
	small, first := cache.open(&wire.FetchRequest{}), cache.open(quarter)
	for range 3 {
		if cache.open(quarter) == nil {
			t.Fatal("declined within the budget")
		}
	}
	small.entry(fetchKey{})
	cache.close(first.id) // It is still lent out, so its memory is still in use.
	if cache.open(&wire.FetchRequest{Listed: 1}) != nil || cache.charge(small) {
		t.Error("went over the budget")
	}
	if cache.release(first, time.Now()); !cache.charge(small) {
		t.Error("a closed session kept its share")
	}
}

func TestLargeFetchesShareABudgetForWaiting(t *testing.T) {
	cache := testSessionCache()
	replicas, _ := replicasToFetch(t, 1)
	private := func(partitions int) *fetchSession {
		req := parsedFetch(t, partitions, 0, wire.NoSession)
		s := privateSession(req)
		s.update(req, replicas, false)
		return s
	}
	cache.parked.TryAcquire(maxParkedEntries - 2*smallFetch)
	first, second := private(2*smallFetch), private(2*smallFetch)
	if !cache.admitWait(first) || cache.admitWait(second) || !cache.admitWait(private(smallFetch)) {
		t.Error("one large fetch should wait, and any small one")
	}
	if cache.release(first, time.Now()); !cache.admitWait(second) {
		t.Error("an answered fetch kept its share")
	}
}

func TestSessionIsLentToOneFetchAndItsEpochWraps(t *testing.T) {
	cache := testSessionCache()
	s := cache.open(parsedFetch(t, 0, 0, 0))
	s.epoch = math.MaxInt32
	for _, epoch := range []int32{math.MaxInt32, 1} {
		if _, err := cache.resume(parsedFetch(t, 0, s.id, epoch)); !errors.Is(err, kerr.InvalidFetchSessionEpoch) {
			t.Errorf("epoch %d, while lent out: %v", epoch, err)
		}
		cache.release(s, time.Now())
		if _, err := cache.resume(parsedFetch(t, 0, s.id, epoch)); err != nil {
			t.Errorf("epoch %d: %v", epoch, err)
		}
	}
}
