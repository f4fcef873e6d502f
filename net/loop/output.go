package loop

// An Output is a batch of replies on its way to a socket: bytes, with spans spliced in between them.
type Output struct {
	// B may already hold earlier replies. Append to it, and keep no reference once Poll has returned.
	B []byte

	splices []splice // In order of position.
	sent    int      // Bytes of B that have been sent. Invariant: sent <= splices[next].at.
	next    int      // The first splice that has not been sent in full.

	own       []byte  // B's memory if the pool lent it; nil while B is the loop's.
	keptSince instant // When own was lent.
}

type splice struct {
	at   int // The span follows B[:at].
	span Span
	lent int   // Bytes borrowed for the write in progress.
	ends Reply // Set on a reply's last span.
}

// Splice makes the bytes of s follow what is in B so far. The reply still owns s, and releases it.
func (o *Output) Splice(s Span) {
	if s.Len() > 0 {
		o.splices = append(o.splices, splice{at: len(o.B), span: s})
	}
}

func (o *Output) empty() bool { return o.sent == len(o.B) && o.next == len(o.splices) }

// gather borrows, into v, about limit bytes from the front of the output. It stops at the first that are in a file.
// It returns how many spans it borrowed from, which advance must be told, and whether it stopped before the end.
func (o *Output) gather(v *vector, limit int) (borrowed int, more bool) {
	position := o.sent
	for i := o.next; i < len(o.splices); i++ {
		s := &o.splices[i]
		v.add(o.B[position:s.at])
		position = s.at
		var all bool
		s.lent, all = v.borrow(s.span)
		borrowed++
		if !all || v.full(limit) {
			return borrowed, !all || i+1 < len(o.splices) || position < len(o.B)
		}
	}
	v.add(o.B[position:])
	return borrowed, false
}

// advance records that the first n gathered bytes were sent, and ends the loans.
func (o *Output) advance(n, borrowed int) {
	for i := o.next; i < o.next+borrowed; i++ {
		s := &o.splices[i]
		before := min(n, s.at-o.sent)
		within := min(n-before, s.lent)
		o.sent += before
		n -= before + within
		s.span.Advance(within)
	}
	o.sent += n
	o.retire()
}

// retire passes over the spans that have been sent.
func (o *Output) retire() {
	for o.next < len(o.splices) && o.splices[o.next].span.Len() == 0 {
		o.skip()
	}
}

// abandon passes over everything.
func (o *Output) abandon() {
	o.sent = len(o.B)
	for o.next < len(o.splices) {
		o.skip()
	}
}

func (o *Output) skip() {
	ends := o.splices[o.next].ends
	o.splices[o.next] = splice{}
	o.next++
	if ends != nil {
		ends.Release()
	}
}

// moveTo copies the unsent part of B to buffer.
func (o *Output) moveTo(buffer []byte) {
	n := copy(buffer, o.B[o.sent:])
	poison(o.B)
	for i := o.next; i < len(o.splices); i++ {
		o.splices[i].at -= o.sent
	}
	o.own, o.B, o.sent = buffer, buffer[:n], 0
}

// maxVectorParts is IOV_MAX.
const maxVectorParts = 1024

// A vector is the pieces of memory for one write.
type vector struct {
	parts  [][]byte
	bytes  int
	system systemVector
}

func (v *vector) add(part []byte) {
	if len(part) > 0 {
		v.parts = append(v.parts, part)
		v.bytes += len(part)
	}
}

func (v *vector) borrow(s Span) (lent int, all bool) {
	before := len(v.parts)
	v.parts, all = s.Borrow(v.parts)
	for _, part := range v.parts[before:] {
		lent += len(part)
	}
	v.bytes += lent
	return lent, all
}

func (v *vector) full(limit int) bool { return v.bytes >= limit || len(v.parts) >= maxVectorParts }

// front returns as many of the parts as one write of at most limit bytes can take.
func (v *vector) front(limit int) [][]byte {
	parts := v.parts[:min(len(v.parts), maxVectorParts)]
	for i, part := range parts {
		if len(part) >= limit {
			parts[i] = part[:limit]
			return parts[:i+1]
		}
		limit -= len(part)
	}
	return parts
}

func (v *vector) reset() {
	clear(v.parts)
	v.parts, v.bytes = v.parts[:0], 0
}
