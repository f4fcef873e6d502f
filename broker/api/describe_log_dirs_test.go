package api

import (
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/engine/batch"
)

func TestFailedDirectoryIsListedWithoutItsReplicas(t *testing.T) {
	r := newProduceRig(t, 0)
	r.stallSyncs()(syscall.EIO)
	r.do(r.request(batch.Options{}, 0))
	dir := r.do(&kmsg.DescribeLogDirsRequest{Version: 4}).(*kmsg.DescribeLogDirsResponse).Dirs[0]
	if wantCode(t, dir.ErrorCode, kerr.KafkaStorageError); dir.Dir != "/data" || len(dir.Topics) > 0 || dir.TotalBytes != -1 {
		t.Errorf("got %+v", dir)
	}
}
