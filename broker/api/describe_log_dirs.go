package api

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/engine"
)

// namedLog is the log of one of this node's replicas.
type namedLog struct {
	topic string
	index int32
	log   *engine.Log
}

// describeLogDirs lists every directory, with the sizes of those of its replicas that were asked for.
func (s *Server) describeLogDirs(_ *call, req *kmsg.DescribeLogDirsRequest) kmsg.Response {
	logs := s.requestedLogs(req)
	resp := kmsg.NewPtrDescribeLogDirsResponse()
	for _, dir := range s.engine.Dirs() {
		d := kmsg.DescribeLogDirsResponseDir{Dir: dir.Path, TotalBytes: -1, UsableBytes: -1}
		if absolute, err := filepath.Abs(dir.Path); err == nil {
			d.Dir = absolute
		}
		if dir.Err != nil {
			d.ErrorCode = kerr.KafkaStorageError.Code
		} else {
			d.TotalBytes, d.UsableBytes, d.Topics = dir.TotalBytes, dir.UsableBytes, sizesIn(dir.Path, logs)
		}
		resp.Dirs = append(resp.Dirs, d)
	}
	return resp
}

// requestedLogs returns them by topic and partition. A null list asks for all, and what is not here is left out.
func (s *Server) requestedLogs(req *kmsg.DescribeLogDirsRequest) (logs []namedLog) {
	type named struct {
		topic string
		index int32
	}
	asked := map[named]bool{}
	for _, topic := range req.Topics {
		for _, index := range topic.Partitions {
			asked[named{topic.Topic, index}] = true
		}
	}
	for _, log := range s.engine.Logs() {
		id := log.ID()
		if t := s.replicas.TopicByID(id.Topic); t != nil && (req.Topics == nil || asked[named{t.Name, id.Partition}]) {
			logs = append(logs, namedLog{t.Name, id.Partition, log})
		}
	}
	slices.SortFunc(logs, func(a, b namedLog) int { return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.index, b.index)) })
	return logs
}

func sizesIn(dir string, logs []namedLog) (topics []kmsg.DescribeLogDirsResponseDirTopic) {
	for _, l := range logs {
		if l.log.Dir() != dir {
			continue
		}
		if len(topics) == 0 || topics[len(topics)-1].Topic != l.topic {
			topics = append(topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: l.topic})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: l.index, Size: l.log.Size()})
	}
	return topics
}
