package tail

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// hugePage returns the aligned slab inside mapping, and asks that one huge page back it.
func hugePage(mapping []byte) []byte {
	skip := -uintptr(unsafe.Pointer(&mapping[0])) % slabSize
	memory := mapping[skip : skip+slabSize]
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // A hint: small pages work too.
	return memory
}
