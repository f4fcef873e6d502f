package controller

import (
	"crypto/rand"

	"penstock/replication/metadata"
)

// newID returns a random id for a topic or a cluster. Its text never starts with a dash, which Kafka's tools would
// take for an option.
func newID() (id [16]byte) {
	for {
		rand.Read(id[:])
		if metadata.FormatID(id)[0] != '-' {
			return id
		}
	}
}
