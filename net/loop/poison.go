//go:build race || invariants

package loop

func init() { poisoning = true }
