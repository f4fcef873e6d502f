package producer

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"testing"
)

func varints(values ...int64) (p []byte) {
	for _, v := range values {
		p = binary.AppendVarint(p, v)
	}
	return p
}

// Snapshots outlive the release that wrote them, so this layout may change only with the engine's format version.
func TestSnapshotLayout(t *testing.T) {
	p := newPartition(t, NewBudget(10))
	p.now = 1000
	p.stores(sent{4, 0, 0, 1})
	p.Expire(1001, p.budget)
	p.stores(sent{6, 1, 0, 2})
	p.stores(sent{9, 0, 0, 1})
	p.now = 1500
	p.stores(sent{6, 1, 2, 3})
	want := slices.Concat([]byte("before"), varints(4, 2),
		varints(9, 1000, 0, 0, 1), varints(3, -1, 1),
		varints(6, 500, 1, 4, 2), varints(1, 0, 3), varints(-3, 0, 2))
	if got := p.AppendTo([]byte("before")); !bytes.Equal(got, want) {
		t.Errorf("got  %x\nwant %x", got, want)
	}
}

func TestLoadRefusesMalformedSnapshots(t *testing.T) {
	table, _ := busyTable(3)
	good, budget := table.AppendTo(nil), NewBudget(0)
	wantError := func(data []byte, mention string) {
		t.Helper()
		if err := table.Load(data, budget); err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("%x: got %v, want an error that mentions %q", data, err, mention)
		}
		if !bytes.Equal(table.AppendTo(nil), good) || budget.free.Load() != 0 {
			t.Fatalf("%x: the failed load changed the table or the budget", data)
		}
	}
	for size := 1; size < len(good); size++ {
		wantError(good[:size], "cut short")
	}
	producer := varints(1, 0, 0, 0, 1, 0, 0, 1)
	for mention, data := range map[string][]byte{
		"follow":         append(slices.Clone(good), 0),
		"overlong":       bytes.Repeat([]byte{0x80}, 11),
		"forgotten id":   varints(-2, 0),
		"producer count": varints(-1, -1),
		"cut short":      append(varints(-1, math.MaxInt64), producer...),
		"twice":          slices.Concat(varints(-1, 2), producer, producer),
		"producer id":    varints(-1, 1, -1, 0, 0, 0, 1, 0, 0, 1),
		"epoch":          varints(-1, 1, 1, 0, 1<<15, 0, 1, 0, 0, 1),
		"sequence":       varints(-1, 1, 1, 0, 0, -1, 1, 0, 0, 1),
		"cannot be 0":    varints(-1, 1, 1, 0, 0, 0, 0),
		"cannot be 6":    varints(-1, 1, 1, 0, 0, 0, 6),
		"record count":   varints(-1, 1, 1, 0, 0, 0, 1, 0, 0, 0),
	} {
		wantError(data, mention)
	}
}

func FuzzLoad(f *testing.F) {
	table, _ := busyTable(2)
	f.Add(table.AppendTo(nil))
	f.Add(varints(math.MaxInt64, 1, math.MaxInt64, math.MinInt64, -1, math.MaxInt32, 1, math.MaxInt64, math.MinInt64, 1<<31))
	f.Fuzz(func(t *testing.T, data []byte) {
		p := newPartition(t, NewBudget(1))
		if p.Load(data, p.budget) == nil {
			snapshot := p.AppendTo(nil)
			if p.restart(); !bytes.Equal(p.AppendTo(nil), snapshot) {
				t.Fatal("the snapshot changed in a round trip")
			}
			_, _, _ = p.append(sent{1, 0, 0, 1}.build(0))
			p.Expire(0, p.budget)
			p.restart()
		}
		if p.Clear(p.budget); p.budget.free.Load() != 1 {
			t.Fatalf("the budget of 1 ends at %d", p.budget.free.Load())
		}
	})
}
