//go:build !linux

package broker

import (
	"cmp"
	"crypto/rand"
	"math"

	"golang.org/x/sys/unix"
)

func isInMemory(string) bool { return false }

func mappingLimit() int { return math.MaxInt }

func bootID() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid")
	return cmp.Or(id, rand.Text())
}
