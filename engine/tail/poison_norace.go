//go:build !race

package tail

func poison([]byte) {}
