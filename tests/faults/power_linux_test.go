package faults

import (
	"testing"

	"penstock/tests/harness"
)

// The broker runs on its defaults, as it does in the benchmarks.
func TestPowerCutLosesNothing(t *testing.T) {
	v := newVolume(t, "ext4", 4<<30)
	b := harness.Spawn(t, v.logDirs())
	survive(t, b, func() { v.cutPower(b) })
}

// What a broker serves after a kill must outlast a power cut. Writes are buffered here, so that there is a cache to lose.
func TestPowerCutAfterAKillLosesNothingThatWasServed(t *testing.T) {
	v := newVolume(t, "ext4", 4<<30)
	b := harness.Spawn(t, v.logDirs(), "penstock.direct.io=false")
	l := newLedger(t, b)
	l.addTopic(4)
	for range 3 {
		l.write(3*inFlightBytes, smallAndHuge)
		b.Kill()
		b.Restart()
		served := l.ends()
		v.cutPower(b)
		for p, end := range l.ends() {
			if end < served[p] {
				t.Fatalf("the end of %v went back from %d to %d", p, served[p], end)
			}
		}
	}
	l.audit()
}
