package broker

import (
	"errors"
	"slices"
	"testing"
)

func TestIdentityDetectsAnyDamage(t *testing.T) {
	want := identity{cluster: "a cluster", node: 42, directory: "a \"directory\"", epoch: 7, unsynced: "a boot"}
	data := want.encode()
	if got, err := decodeIdentity(data); got != want || err != nil {
		t.Fatalf("got %+v, %v from %s", got, err, data)
	}
	for bit := range 8 * len(data) {
		flipped := slices.Clone(data)
		flipped[bit/8] ^= 1 << (bit % 8)
		for _, damaged := range [][]byte{flipped, data[:bit/8]} {
			if _, err := decodeIdentity(damaged); !errors.Is(err, errDamagedIdentity) {
				t.Fatalf("got %v from %q", err, damaged)
			}
		}
	}
}
