package metadata

import "fmt"

// ReserveProducerIDs gives the ids from First up to, but not including, End to the node that proposed it.
// A second copy of the command is refused, so no two proposers are ever told that a block is theirs.
type ReserveProducerIDs struct{ First, End int64 }

func (c ReserveProducerIDs) apply(d *draft) []error {
	switch {
	case c.First != d.nextProducerID:
		return []error{fmt.Errorf("%w: the next producer id is %d, not %d", ErrStale, d.nextProducerID, c.First)}
	case c.End <= c.First:
		return []error{fmt.Errorf("%w: there are no producer ids from %d to %d", ErrLimit, c.First, c.End)}
	}
	d.nextProducerID = c.End
	d.changed = true
	return []error{nil}
}

func (ReserveProducerIDs) kind() kind { return kindReserveProducerIDs }

func (c ReserveProducerIDs) encode(e *encoder) {
	e.int(c.First)
	e.int(c.End)
}

func decodeReserveProducerIDs(d *decoder) ReserveProducerIDs {
	return ReserveProducerIDs{First: d.int(), End: d.int()}
}
