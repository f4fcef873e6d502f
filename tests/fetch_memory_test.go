package tests

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"penstock/tests/harness"
)

// rawAnswer reads a frame without allocating, and returns its size.
func rawAnswer(t *testing.T, c *harness.Conn, buffer []byte) int {
	if _, err := io.ReadFull(c.Raw(), buffer[:4]); err != nil {
		t.Fatal(err)
	}
	n, err := io.ReadFull(c.Raw(), buffer[:binary.BigEndian.Uint32(buffer)])
	if err != nil {
		t.Fatal(err)
	}
	return n
}

const quietRun, steadyRequests = 20, 2000

// wantQuietRun fails unless quietRun requests in a row pass with no allocation in the whole process. Not every run
// can: pools have to fill, and the broker has timers.
func wantQuietRun(t *testing.T, request func(i int)) {
	t.Helper()
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("under the race detector, pools drop things on purpose")
	}
	var before, after runtime.MemStats
	for first := 0; first < steadyRequests; first += quietRun {
		runtime.ReadMemStats(&before)
		for i := range quietRun {
			request(first + i)
		}
		if runtime.ReadMemStats(&after); after.Mallocs == before.Mallocs {
			return
		}
	}
	t.Errorf("the last %d requests still made %d allocations", quietRun, after.Mallocs-before.Mallocs)
}

// steadyFrames encodes requests ahead of a count. With a session, it opens one that has the first request's partitions.
func steadyFrames(c *harness.Conn, withSession bool, request func(i int) testFetch) (frames [][]byte) {
	var session int32
	if withSession {
		session = request(0).inSession(0, 0).noWait().do(c).SessionID
	}
	for i := range steadyRequests {
		req := request(i)
		if withSession {
			req.inSession(session, int32(i+1))
		}
		frames = append(frames, frameOf(req.FetchRequest))
	}
	_ = c.Raw().SetDeadline(time.Now().Add(harness.Patience))
	return frames
}

func TestSteadyFetchAllocatesNothing(t *testing.T) {
	b := harness.Start(t, "penstock.sync=false")
	c, producer, buffer := b.Dial(), b.Dial(), make([]byte, 1<<20)
	long := createFetchedTopic(t, c, strings.Repeat("n", 200)) // Too long for any buffer on a stack.
	topic := filledTopic(b, slices.Repeat([]int{2, 0}, 20)...)

	for _, version := range []int16{11, 16} {
		for _, withSession := range []bool{false, true} {
			name := fmt.Sprintf("v%d/session=%v/", version, withSession)

			t.Run(name+"ready, for changing partitions", func(t *testing.T) {
				frames := steadyFrames(c, withSession, func(i int) testFetch {
					if i%2 == 0 {
						return fetchOf(version, append(topic.starts(40), long.at(0, 0))...)
					}
					return fetchOf(version, topic.starts(9)...).forgetting(topic, 20, 21, 22)
				})
				wantQuietRun(t, func(i int) {
					if sendBytes(t, c, frames[i]); rawAnswer(t, c, buffer) < 10*pairLen {
						t.Fatal("the answer lacks records")
					}
				})
			})

			t.Run(name+"parked, then woken", func(t *testing.T) {
				live := filledTopic(b, 0)
				produce := frameOf(produceOf(9, live.name, freshBatch(2)))
				frames := steadyFrames(c, withSession, func(i int) testFetch {
					return fetchOf(version, live.at(0, 2*int64(i)), long.at(0, 0))
				})
				wantQuietRun(t, func(i int) {
					sendBytes(t, c, frames[i])
					time.Sleep(100 * time.Microsecond)
					sendBytes(t, producer, produce)
					if rawAnswer(t, producer, buffer); rawAnswer(t, c, buffer) < pairLen {
						t.Fatal("the answer lacks records")
					}
				})
			})
		}
	}
}

// heapAfterPools returns the live heap, once the collector has emptied every pool.
func heapAfterPools() int64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestConnectionsKeepNothingOfALargeFetch(t *testing.T) {
	b := harness.Start(t, "penstock.loops=1")
	topic := filledTopic(b, 0)
	large := fetchOf(13, topic.starts(10_000)...).noWait() // About 3 MB of entries.
	large.do(b.Dial())
	before := heapAfterPools()
	for range 10 {
		c := b.Dial()
		large.do(c)
		c.Send(fetchOf(13, topic.at(0, 0)).FetchRequest)
	}
	if grown := heapAfterPools() - before; grown > 4<<20 {
		t.Errorf("ten connections hold %d bytes", grown)
	}
}

func TestUnreadFetchesStopTheConnection(t *testing.T) {
	b := harness.Start(t, "socket.send.buffer.bytes=16384", "socket.receive.buffer.bytes=16384")
	topic := filledTopic(b, 0)
	appendTagged(t, b.Dial(), topic, 0, 5, 200<<10)
	requests := bytes.Repeat(frameOf(fetchOf(12, topic.at(0, 0)).FetchRequest), 1000) // Each asks for a megabyte.
	before := heapAfterPools()

	flooder := b.Dial().Raw()
	for sent := 0; ; sent += len(requests) {
		_ = flooder.SetWriteDeadline(time.Now().Add(200 * time.Millisecond))
		if _, err := flooder.Write(requests); err != nil {
			break
		}
		if sent > 64<<20 {
			t.Fatal("the broker keeps taking requests whose answers are not read")
		}
	}
	if grown := heapAfterPools() - before; grown > 4<<20 {
		t.Errorf("the flood holds %d bytes", grown)
	}
	checkTagged(t, fetchedPartitions(fetchOf(12, topic.at(0, 0)).do(b.Dial()))[0].RecordBatches, topic, 0, 200<<10)
}
