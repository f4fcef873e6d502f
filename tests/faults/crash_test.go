package faults

import (
	"testing"

	"penstock/tests/harness"
)

// survive crashes a broker again and again under load, and once at rest. crash also starts it again.
func survive(t *testing.T, b *harness.Broker, crash func()) {
	l := newLedger(t, b)
	l.addTopic(3)
	l.addTopic(3, "segment.bytes=1048576")
	for round := range 6 {
		sizes := []mix{smallAndHuge, smallAndHuge, small}[round%3]
		l.write(inFlightBytes+l.random.IntN(6<<20), sizes)
		crash()
		l.ends()
	}
	l.flush()
	crash()
	l.audit()
}

func TestKillLosesNothing(t *testing.T) {
	for _, setting := range []string{"penstock.sync=true", "penstock.sync=false"} {
		t.Run(setting, func(t *testing.T) {
			b := harness.Spawn(t, setting)
			survive(t, b, func() {
				b.Kill()
				b.Restart()
			})
		})
	}
}
