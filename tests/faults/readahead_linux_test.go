package faults

import (
	"testing"

	"penstock/tests/harness"
)

// A reader that has fallen out of the tail reads the file, and the kernel reads ahead to its end, where direct writes go
// on past the cache. The reader must never be sent a page from before such a write, such as the padding of a last block.
func TestReaderJustBehindTheTail(t *testing.T) {
	for _, kind := range []string{"ext4", "xfs"} {
		t.Run(kind, func(t *testing.T) {
			v := newVolume(t, kind, 4<<30)
			l := newLedger(t, harness.Spawn(t, v.logDirs(), "penstock.direct.io=true", "penstock.tail.bytes=1048576"))
			l.addTopic(12)
			r := l.reader()
			for round := range 12 {
				l.write(inFlightBytes+l.random.IntN(2<<20), []mix{small, smallAndHuge}[round%2])
				r.catchUp()
				if round%4 == 3 {
					l.broker.Restart() // A clean stop writes the last block, which the next run writes again.
				}
			}
			l.audit()
		})
	}
}
