package metadata

import "testing"

func TestTheSafestFileSetsTheMinimum(t *testing.T) {
	for files, want := range map[[3]int32]int32{{0, 0, 0}: 2, {1, 0, 0}: 2, {1, 1, 1}: 1, {1, 3, 0}: 3} {
		image := Empty()
		for id, minISR := range files {
			image, _ = image.Apply(RegisterNode{ClusterID: "c", Node: Node{ID: int32(id), Defaults: Policy{MinISR: minISR}}})
		}
		if got := image.DefaultPolicy().minISR(3); got != want {
			t.Errorf("files that say %v give %d; want %d", files, got, want)
		}
	}
}
