//go:build race

package sim

// The simulation has one thread, so the race detector only slows it down.
func init() { ciSeeds = 30 }
