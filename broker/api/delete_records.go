package api

import (
	"context"
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/broker/config"
	"penstock/replication"
	"penstock/replication/metadata"
	"penstock/replication/replica"
)

// recordsDeletion is the deletion of one partition's records below an offset, or why it did not begin.
type recordsDeletion struct {
	partition *replication.Partition
	term      *replica.Term
	before    int64
	err       error
}

// deleteRecords answers once the new starts are on the disks of every replica that could be elected. It begins them
// all before it waits for any, so that one checkpoint serves many.
func (s *Server) deleteRecords(c *call, req *kmsg.DeleteRecordsRequest) kmsg.Response {
	ctx, cancel := adminContext(c, req.TimeoutMillis)
	defer cancel()
	var deletions []recordsDeletion
	for _, topic := range req.Topics {
		forbidden := s.checkRecordsDeletable(topic.Topic)
		for _, asked := range topic.Partitions {
			d := recordsDeletion{before: asked.Offset, err: forbidden}
			if d.err == nil {
				d.partition, d.err = s.ledPartition(topic.Topic, asked.Partition, replication.NoEpoch)
			}
			if d.err == nil {
				d.err = d.begin()
			}
			deletions = append(deletions, d)
		}
	}

	resp := kmsg.NewPtrDeleteRecordsResponse()
	for _, topic := range req.Topics {
		answers := make([]kmsg.DeleteRecordsResponseTopicPartition, len(topic.Partitions))
		for i, asked := range topic.Partitions {
			start, err := deletions[i].await(ctx)
			answers[i].Partition, answers[i].LowWatermark, answers[i].ErrorCode = asked.Partition, start, errorCode(err)
		}
		deletions = deletions[len(answers):]
		resp.Topics = append(resp.Topics, kmsg.DeleteRecordsResponseTopic{Topic: topic.Topic, Partitions: answers})
	}
	return resp
}

func (s *Server) checkRecordsDeletable(name string) error {
	topic := s.replicas.Image().Topic(name)
	switch {
	case topic == nil:
		return kerr.UnknownTopicOrPartition
	case metadata.IsInternal(name):
		return kerr.InvalidTopicException
	case s.compactsOnly(topic):
		return kerr.PolicyViolation
	}
	return nil
}

func (s *Server) compactsOnly(topic *metadata.Topic) bool {
	policy := *s.config().DescribeTopic(config.Policy{}, topic.Configs, "cleanup.policy")[0].Value
	return strings.Contains(policy, "compact") && !strings.Contains(policy, "delete")
}

func (d *recordsDeletion) begin() (err error) {
	high, unsure := d.partition.Latest()
	switch {
	case d.before < latestOffset:
		return kerr.OffsetOutOfRange
	case unsure != nil && (d.before == latestOffset || d.before > high):
		return kerr.LeaderNotAvailable // More may have been committed than a new leader knows yet.
	case d.before == latestOffset:
		d.before = high
	}
	d.term, err = d.partition.DeleteBefore(d.before)
	return err
}

// await returns where the log starts once the deletion is done, or -1 and an error.
func (d *recordsDeletion) await(ctx context.Context) (start int64, err error) {
	if d.err != nil {
		return -1, d.err
	}
	changed := make(signal, 1)
	watch := &replication.Watch{Watcher: changed}
	d.partition.Watch(watch)
	defer d.partition.Unwatch(watch)
	for {
		switch done, err := d.term.Deleted(d.before); {
		case done:
			return d.partition.Log().Start(), nil
		case errors.Is(err, replica.ErrDeposed):
			return -1, replica.ErrNotLeader
		case err != nil:
			return -1, kerr.RequestTimedOut // Too few are in sync. It has begun, and no other code leaves that open.
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return -1, kerr.RequestTimedOut
		}
	}
}

// signal is a watcher for a goroutine. It has room for one change.
type signal chan struct{}

func (s signal) Changed() {
	select {
	case s <- struct{}{}:
	default:
	}
}
