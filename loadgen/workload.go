// Package loadgen turns a workload into traffic and latency histograms, for any cluster that speaks Kafka's protocol.
//
// The load is open-loop: every message has a planned send time, and its latency runs from that time whenever it really
// left. Every acknowledged record is read back and checked.
//
// A general client spends a core on about a million messages a second, so one is used for administration only. Records
// travel on raw connections, in batches cut from a template, and nothing is allocated per message or per request.
package loadgen

import (
	"errors"
	"fmt"
	"math"
	"time"
)

// The limits keep a run's tables and buffers within a small machine's memory.
const (
	maxRate         = 1_000_000_000
	maxMessageBytes = 16 << 20
	maxClients      = 1000
	maxStreams      = 10_000_000
)

// Workload describes the traffic on one topic.
type Workload struct {
	// Rate is the messages a second of all producers together. With 0 they send as fast as the cluster answers.
	Rate int `json:"rate"`
	// MessageBytes is the size of a record's value. Records have no key.
	MessageBytes int               `json:"messageBytes"`
	Partitions   int               `json:"partitions"`
	TopicConfigs map[string]string `json:"topicConfigs,omitempty"`
	// Replicas is the topic's replication factor. With 0 it is the cluster's default.
	Replicas int `json:"replicas,omitempty"`
	// Producers each write to every partition.
	Producers int `json:"producers"`
	// Consumers divide the partitions among them. With 0 nothing is read back, and so nothing is verified.
	Consumers int `json:"consumers"`
	// Linger is the least time between a connection's requests, unless it is behind. It counts as latency.
	Linger time.Duration `json:"lingerNanos"`
	// WarmUp comes before Duration. Its messages are verified but not timed.
	WarmUp   time.Duration `json:"warmUpNanos"`
	Duration time.Duration `json:"durationNanos"`
}

// Check says what, if anything, keeps the workload from being run.
func (w Workload) Check() error {
	switch {
	case w.Rate < 0 || w.Rate > maxRate:
		return fmt.Errorf("the rate is %d; give 1 to %d messages a second, or 0 for as fast as possible", w.Rate, maxRate)
	case w.MessageBytes < stampBytes || w.MessageBytes > maxMessageBytes:
		return fmt.Errorf("the message size is %d; give %d to %d bytes", w.MessageBytes, stampBytes, maxMessageBytes)
	case w.Producers < 1 || w.Producers > maxClients:
		return fmt.Errorf("there are %d producers; give 1 to %d", w.Producers, maxClients)
	case w.Consumers < 0 || w.Consumers > maxClients:
		return fmt.Errorf("there are %d consumers; give 0 to %d", w.Consumers, maxClients)
	case w.Partitions < 1 || w.Partitions > maxStreams/w.Producers:
		return fmt.Errorf("there are %d partitions; give 1 to %d", w.Partitions, maxStreams/w.Producers)
	case w.Replicas < 0 || w.Replicas > math.MaxInt16:
		return fmt.Errorf("there are %d replicas; give 1 to %d, or 0 for the cluster's default", w.Replicas, math.MaxInt16)
	case w.Duration <= 0:
		return fmt.Errorf("the duration is %v; give a positive one, such as 15s", w.Duration)
	case w.WarmUp < 0 || w.Linger < 0:
		return errors.New("the warm-up and the linger cannot be negative; give 0 for none")
	}
	return nil
}

// BytesPerSecond estimates how fast a paced workload fills one replica of the logs, with the framing of records and batches.
func (w Workload) BytesPerSecond() float64 {
	batches := float64(w.Rate)
	if w.Linger > 0 {
		batches = min(batches, float64(w.Partitions*w.Producers)/w.Linger.Seconds())
	}
	return float64(w.Rate)*float64(w.MessageBytes+recordOverhead) + batches*batchOverhead
}
