package wire

// The tags under which Produce and Fetch say where a partition has gone.
const (
	produceLeaderTag, fetchLeaderTag = 0, 1
	leaderLen                        = 4 + 4 + 1 // Node, epoch, and no tags of its own.
	endpointsTag                     = 0
)

// LeaderHint tells a client that came to the wrong node who leads a partition, which spares it a Metadata request.
type LeaderHint struct {
	Known       bool
	Node, Epoch int32
}

// Endpoint is where a client reaches a node.
type Endpoint struct {
	Node int32
	Host string
	Port int32
	Rack string // Empty if it has none.
}

func (w *Writer) leaderTag(tag uint32, hint LeaderHint) {
	w.Uvarint(tag)
	w.Uvarint(leaderLen)
	w.Int32(hint.Node)
	w.Int32(hint.Epoch)
	w.NoTags()
}

// endpointTags ends a response whose only tag, if it has one, is a list of endpoints.
func (w *Writer) endpointTags(endpoints []Endpoint) {
	if len(endpoints) == 0 {
		w.NoTags()
		return
	}
	list := Writer{Flexible: true}
	list.ArrayLen(len(endpoints))
	for _, e := range endpoints {
		list.Int32(e.Node)
		list.String(e.Host)
		list.Int32(e.Port)
		list.Message(e.Rack)
		list.NoTags()
	}
	w.Uvarint(1)
	w.Uvarint(endpointsTag)
	w.Uvarint(uint32(len(list.B)))
	w.B = append(w.B, list.B...)
}
