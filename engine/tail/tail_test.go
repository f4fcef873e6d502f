package tail

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"penstock/engine/disk"
)

func TestATailAgreesWithASlice(t *testing.T) {
	var pool Pool
	defer pool.Close()
	var tail Tail
	var all []byte
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	for range 400 {
		b := make([]byte, 1+random.IntN(1<<random.IntN(19)))
		_, _ = source.Read(b)
		tail.Append(&pool, b, 1<<random.IntN(21))
		all = append(all, b...)

		from := tail.Start() + random.Int64N(tail.End()-tail.Start())
		to := from + random.Int64N(tail.End()-from+1)
		copied := make([]byte, to-from)
		tail.Copy(copied, from)
		var loan Loan
		lent := tail.Lend(&loan, nil, from, to)
		switch random.IntN(4) {
		case 0:
			tail.Drop(&pool, to&^(disk.BlockSize-1))
		case 1:
			tail.Reset(&pool, tail.End(), tail.Remainder())
		}
		var other Tail // Takes whatever was freed.
		other.Append(&pool, make([]byte, len(b)), MaxChunk)
		if !bytes.Equal(copied, all[from:to]) || !bytes.Equal(bytes.Join(lent, nil), all[from:to]) {
			t.Fatalf("bytes %d to %d differ", from, to)
		}
		other.Reset(&pool, 0, nil)
		loan.Return(&pool)
	}
	if tail.Reset(&pool, tail.End(), tail.Remainder()); pool.InUse() != 0 {
		t.Errorf("a resting tail holds %d bytes of the pool", pool.InUse())
	}
	if pool.Close(); len(pool.empty) != 0 {
		t.Errorf("%d slabs are still mapped", len(pool.empty))
	}
}
