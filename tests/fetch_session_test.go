package tests

import (
	"fmt"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/net/wire"
	"penstock/tests/harness"
)

// testSession numbers the requests of a fetch session.
type testSession struct {
	version   int16
	id, epoch int32
}

func openSession(t *testing.T, c *harness.Conn, version int16, want string, places ...fetchPlace) *testSession {
	t.Helper()
	resp := fetchOf(version, places...).inSession(0, 0).noWait().do(c)
	if wantFetched(t, resp, want); resp.SessionID == 0 {
		t.Fatal("the session was declined")
	}
	return &testSession{version: version, id: resp.SessionID}
}

func (s *testSession) next(places ...fetchPlace) testFetch {
	s.epoch++
	return fetchOf(s.version, places...).inSession(s.id, s.epoch)
}

func TestSessionAnswersOnlyWithNews(t *testing.T) {
	b := harness.Start(t)
	c := b.Dial()
	for _, version := range []int16{7, 12, 18} {
		topic := filledTopic(b, 1, 0, 0)
		s := openSession(t, c, version, "0:2+ 1:0", topic.starts(2)...)
		wantFetched(t, s.next().do(c), "0:2+") // Again, since the client has not moved on.
		wantFetched(t, s.next(topic.at(0, 2)).waitedOut(t, c), "")
		wantFetched(t, s.next(topic.at(2, 0)).waitedOut(t, c), "2:0")

		s.next().park(c)
		b.Produce(topic.name, 1, freshBatch(2))
		wantFetched(t, c.Receive(), "1:2+")

		// A new high watermark is told once. The records that did not fit are still owed.
		b.Produce(topic.name, 0, freshBatch(2))
		wantFetched(t, s.next().upTo(1).do(c), "1:2+ 0:4")
		wantFetched(t, s.next(topic.at(1, 2)).do(c), "0:4+")

		wantFetched(t, s.next(topic.at(0, 5)).do(c), "0:OFFSET_OUT_OF_RANGE")
		wantFetched(t, s.next().do(c), "0:OFFSET_OUT_OF_RANGE")
		wantFetched(t, s.next(topic.at(0, 4)).noWait().do(c), "0:4")

		b.Produce(topic.name, 1, freshBatch(2))
		wantFetched(t, s.next().forgetting(topic, 1, 1, 99).noWait().do(c), "")
		b.Produce(topic.name, 1, freshBatch(2))
		wantFetched(t, s.next().noWait().do(c), "")
		wantFetched(t, s.next(topic.at(1, 4)).do(b.Dial()), "1:6+") // Any connection may use it.
	}
}

func TestSessionSharesASmallResponseInTurn(t *testing.T) {
	b := harness.Start(t)
	topic, c := filledTopic(b, 1, 1, 1), b.Dial()
	s := openSession(t, c, 12, "0:2+ 1:2+ 2:2+", topic.starts(3)...)
	for turn := range 7 {
		wantFetched(t, s.next().upTo(1).do(c), fmt.Sprint(turn%3, ":2+"))
	}
}

func TestSessionTellsOfANewLogStart(t *testing.T) {
	b := harness.Start(t, "log.retention.check.interval.ms=10")
	c := b.Dial()
	var topic fetchedTopic
	topic.name, topic.id = b.CreateTopic(1, "retention.ms=200")
	b.Produce(topic.name, 0, freshBatch(2))
	opened := fetchOf(12, topic.at(0, 2)).inSession(0, 0).noWait().do(c)
	s := testSession{version: 12, id: opened.SessionID}
	for told := fetchedPartitions(opened); len(told) == 0 || told[0].LogStartOffset != 2; {
		if told = fetchedPartitions(s.next().waitedOut(t, c)); s.epoch > 500 {
			t.Fatal("the log's start never moved")
		}
	}
	wantFetched(t, s.next().noWait().do(c), "")
}

func TestSessionErrorsAndEndings(t *testing.T) {
	b := harness.Start(t)
	topic, c := filledTopic(b, 1), b.Dial()
	const notFound = "FETCH_SESSION_ID_NOT_FOUND"

	s := openSession(t, c, 12, "0:2+", topic.at(0, 0))
	wantFetched(t, fetchOf(12).inSession(s.id^1, 1).do(c), notFound)
	wantFetched(t, fetchOf(12).inSession(0, 1).do(c), notFound)
	wantFetched(t, fetchOf(12).inSession(s.id, 2).do(c), "INVALID_FETCH_SESSION_EPOCH")
	wantFetched(t, fetchOf(13).inSession(s.id, 1).do(c), "FETCH_SESSION_TOPIC_ID_ERROR")
	wantFetched(t, s.next().do(c), "0:2+") // None of those used up the epoch.

	for name, end := range map[string]func(*testSession) testFetch{
		"closing":        func(s *testSession) testFetch { return fetchOf(12).inSession(s.id, -1) },
		"reopening":      func(s *testSession) testFetch { return fetchOf(12).inSession(s.id, 0) },
		"forgetting all": func(s *testSession) testFetch { return s.next().forgetting(topic, 0) },
	} {
		s := openSession(t, c, 12, "0:2+", topic.at(0, 0))
		resp := end(s).do(c)
		if wantFetched(t, resp, ""); resp.SessionID == s.id || (resp.SessionID != 0) != (name == "reopening") {
			t.Errorf("%s session %d gave session %d", name, s.id, resp.SessionID)
		}
		wantFetched(t, s.next().do(c), notFound)
	}
}

func TestSessionFollowsATopicThatComesAndGoes(t *testing.T) {
	b := harness.Start(t)
	c := b.Dial()
	const unknown = "0:UNKNOWN_TOPIC_OR_PARTITION"
	byName := openSession(t, c, 12, unknown, fetchedTopic{name: "phoenix"}.at(0, 0))

	for range 2 {
		topic := createFetchedTopic(t, c, "phoenix")
		byID := openSession(t, c, 13, "0:0", topic.at(0, 0))
		wantFetched(t, byName.next().noWait().do(c), "0:0")
		byName.next().park(c)
		b.Produce(topic.name, 0, freshBatch(2))
		wantFetched(t, c.Receive(), "0:2+")

		topic.delete(t, c)
		wantFetched(t, byName.next().do(c), unknown)
		wantFetched(t, byID.next().do(c), "0:UNKNOWN_TOPIC_ID")
	}

	// A settled session, which sees nothing of the time between the two topics.
	topic := createFetchedTopic(t, c, "phoenix")
	wantFetched(t, byName.next().noWait().do(c), "0:0")
	topic.delete(t, c)
	b.Produce(createFetchedTopic(t, c, "phoenix").name, 0, freshBatch(2))
	wantFetched(t, byName.next().do(c), "0:2+")
}

func TestFullSessionCacheDeclines(t *testing.T) {
	b := harness.Start(t, "max.incremental.fetch.session.cache.slots=2")
	topic, c := filledTopic(b, 1), b.Dial()
	first := openSession(t, c, 12, "0:2+", topic.at(0, 0))
	second := openSession(t, c, 12, "0:2+", topic.at(0, 0))
	for range 100 {
		resp := fetchOf(12, topic.at(0, 0)).inSession(0, 0).do(c)
		if wantFetched(t, resp, "0:2+"); resp.SessionID != 0 {
			t.Fatal("got a third session")
		}
	}
	wantFetched(t, first.next().do(c), "0:2+")

	// One that outgrows its bound is dropped, which makes room.
	wantFetched(t, second.next(absentTopic.starts(wire.MaxFetchEntries)...).do(c), "FETCH_SESSION_ID_NOT_FOUND")
	openSession(t, c, 12, "0:2+", topic.at(0, 0))
}

func TestSessionClosedUnderAParkedFetch(t *testing.T) {
	b := harness.Start(t)
	topic, c, other := filledTopic(b, 0), b.Dial(), b.Dial()
	s := openSession(t, c, 12, "0:0", topic.at(0, 0))
	s.next().park(c)
	wantFetched(t, fetchOf(12).inSession(s.id, -1).do(other), "")
	b.Produce(topic.name, 0, freshBatch(2))
	if resp := c.Receive().(*kmsg.FetchResponse); resp.ErrorCode != kerr.FetchSessionIDNotFound.Code { // If it came second.
		wantFetched(t, resp, "0:2+")
	}
	wantFetched(t, s.next().do(c), "FETCH_SESSION_ID_NOT_FOUND")
}

// Several connections send every epoch of one session, while records arrive. The race detector judges the rest.
func TestSessionSharedByRivalsServesEachEpochOnce(t *testing.T) {
	b := harness.Start(t, "penstock.sync=false", "penstock.loops=3")
	topic, producer := filledTopic(b, 0, 0), b.Dial()
	s := openSession(t, producer, 12, "0:0 1:0", topic.starts(2)...)
	const epochs = 150

	var served sync.Map
	var rivals sync.WaitGroup
	for range 3 {
		c := b.Dial()
		rivals.Go(func() {
			for epoch, tries := int32(1), 0; epoch <= epochs; tries++ {
				req := fetchOf(12, topic.at(1, 0)).inSession(s.id, epoch+int32(tries%2)).atLeast(1 << 20)
				if req.MaxWaitMillis = 1; epoch%2 == 0 {
					req.forgetting(topic, 1)
				}
				switch code := req.do(c).ErrorCode; code {
				case 0:
					if _, twice := served.LoadOrStore(req.SessionEpoch, true); twice {
						t.Errorf("epoch %d was served twice", req.SessionEpoch)
					}
				case kerr.InvalidFetchSessionEpoch.Code:
				default:
					t.Errorf("epoch %d: %v", req.SessionEpoch, kerr.ErrorForCode(code))
					return
				}
				if _, ok := served.Load(epoch); ok {
					epoch++
				}
			}
		})
	}
	for range epochs {
		producer.Do(produceOf(9, topic.name, freshBatch(2), freshBatch(2)))
	}
	rivals.Wait()
}
