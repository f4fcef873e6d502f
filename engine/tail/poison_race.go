//go:build race

package tail

// poison makes a late reader see garbage. The race detector cannot, as it does not watch mapped memory.
func poison(freed []byte) {
	for filled := copy(freed, "\xdb"); filled < len(freed); {
		filled += copy(freed[filled:], freed[:filled])
	}
}
