//go:build !linux

package tail

func hugePage(mapping []byte) []byte { return mapping[:slabSize] }
