package producer

import "sync/atomic"

// Budget bounds the entries of all the tables that share it. It is safe for concurrent use.
//
// Admit checks the budget and Record draws on it, so the bound can be passed by one entry for each append under way,
// and by what recovery finds on disk.
type Budget struct {
	free atomic.Int64
}

// NewBudget returns a budget of that many entries. One producer takes one in each partition that it writes to.
func NewBudget(entries int) *Budget {
	b := new(Budget)
	b.refund(entries)
	return b
}

func (b *Budget) spent() bool        { return b.free.Load() <= 0 }
func (b *Budget) draw(entries int)   { b.free.Add(-int64(entries)) }
func (b *Budget) refund(entries int) { b.free.Add(int64(entries)) }
