package quorum

import (
	"time"

	"penstock/replication/metadata"
)

// Term is what the controller is told when this node begins to lead.
type Term struct {
	Signs           <-chan Sign
	Previous        int32 // The last leader known, or -1.
	PreviousSilence time.Duration
}

// Sign is a heartbeat from a node, or the end of its control connection.
type Sign struct {
	Who    metadata.Member
	Closed bool
}
