//go:build !linux

package broker

import "math"

func isInMemory(string) bool { return false }

func mappingLimit() int { return math.MaxInt }
