// Package faults tests the real binary on a real kernel: killed, without power, out of space and out of descriptors.
//
// The tests that need a volume of their own mount one on a loop device, and are skipped without root.
package faults
