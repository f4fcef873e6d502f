package metadata

import (
	"encoding/base64"
	"fmt"
)

// TopicID names one topic for ever: a topic that is deleted and created again gets another. Zero is no topic.
type TopicID = [16]byte

// FormatID spells a topic, cluster or directory id as Kafka does.
func FormatID(id [16]byte) string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// Topic keeps its pointer from one image to the next unless it has changed.
type Topic struct {
	ID         TopicID
	Name       string
	Configs    map[string]string // Only what was set on the topic.
	Partitions []Partition
}

// MaxNameLength is the longest name that a topic may have.
const MaxNameLength = 249

// Names that mean something to Kafka.
const (
	OffsetsTopic      = "__consumer_offsets"
	TransactionsTopic = "__transaction_state"
	ShareGroupsTopic  = "__share_group_state"
	// ReservedTopic is what Kafka calls its own Raft log. No topic may take the name.
	ReservedTopic = "__cluster_metadata"
)

// IsInternal reports whether a topic belongs to a coordinator. Clients may read such a topic but not write to it.
func IsInternal(name string) bool {
	return name == OffsetsTopic || name == TransactionsTopic || name == ShareGroupsTopic
}

// CheckName accepts the names that Kafka accepts. Each of them is safe as part of a file's name.
func CheckName(name string) error {
	switch {
	case name == "" || name == "." || name == "..":
		return fmt.Errorf("%w: it cannot be %q", ErrInvalidName, name)
	case len(name) > MaxNameLength:
		return fmt.Errorf("%w: it has %d characters, and the limit is %d", ErrInvalidName, len(name), MaxNameLength)
	}
	for _, c := range name {
		legal := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '.' || c == '_' || c == '-'
		if !legal {
			return fmt.Errorf("%w: %q has %q; use only ASCII letters, digits, '.', '_' and '-'", ErrInvalidName, name, c)
		}
	}
	return nil
}

// CheckNewName reports why no topic of that name can be created, if there is a reason.
func (m *Image) CheckNewName(name string) error { return checkNewName(name, m.collidingTopic(name)) }

func checkNewName(name string, existing *Topic) error {
	if err := CheckName(name); err != nil {
		return err
	}
	switch {
	case name == ReservedTopic:
		return fmt.Errorf("%w: %s", ErrReservedName, name)
	case existing == nil:
		return nil
	case existing.Name == name:
		return fmt.Errorf("%w: %s", ErrTopicExists, name)
	default:
		return fmt.Errorf("%w: %q collides with the topic %q, since metric names do not tell '.' from '_'",
			ErrInvalidName, name, existing.Name)
	}
}

// appendFolded appends name with each '.' made '_'.
func appendFolded(dst []byte, name string) []byte {
	for i := range len(name) {
		c := name[i]
		if c == '.' {
			c = '_'
		}
		dst = append(dst, c)
	}
	return dst
}

// usage is how much of the bounded tables some topics take.
type usage struct{ partitions, configBytes int }

func (t *Topic) usage() usage {
	u := usage{partitions: len(t.Partitions)}
	for key, value := range t.Configs {
		u.configBytes += len(key) + len(value)
	}
	return u
}

func (u usage) plus(v usage) usage {
	return usage{u.partitions + v.partitions, u.configBytes + v.configBytes}
}

func (u usage) minus(v usage) usage {
	return usage{u.partitions - v.partitions, u.configBytes - v.configBytes}
}
