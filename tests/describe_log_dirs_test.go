package tests

import (
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/tests/harness"
)

func TestDescribeLogDirs(t *testing.T) {
	dirs := []string{t.TempDir(), t.TempDir()}
	b := harness.Start(t, "log.dirs="+dirs[0]+","+dirs[1])
	topic, c := filledTopic(b, 2, 0, 1), b.Dial()
	pair := int64(pairLen)
	for version := range int16(6) {
		for _, test := range []struct {
			asked []kmsg.DescribeLogDirsRequestTopic
			want  map[int32]int64
		}{
			{nil, map[int32]int64{0: 2 * pair, 1: 0, 2: pair}},
			{[]kmsg.DescribeLogDirsRequestTopic{}, nil},
			{[]kmsg.DescribeLogDirsRequestTopic{
				{Topic: topic.name, Partitions: []int32{2, 2, 7}}, {Topic: "absent", Partitions: []int32{0}},
			}, map[int32]int64{2: pair}},
		} {
			resp := c.Do(&kmsg.DescribeLogDirsRequest{Version: version, Topics: test.asked}).(*kmsg.DescribeLogDirsResponse)
			sizes, listed := map[int32]int64{}, 0
			for i, dir := range resp.Dirs {
				if dir.ErrorCode != 0 || dir.Dir != dirs[i] || version >= 4 && (dir.UsableBytes <= 0 || dir.UsableBytes > dir.TotalBytes) {
					t.Errorf("v%d: got %+v", version, dir)
				}
				for _, held := range dir.Topics {
					for _, p := range held.Partitions {
						sizes[p.Partition], listed = p.Size, listed+1
					}
				}
			}
			if len(resp.Dirs) != len(dirs) || !maps.Equal(sizes, test.want) || listed != len(sizes) {
				t.Errorf("v%d, asking for %+v: got %+v", version, test.asked, resp.Dirs)
			}
		}
	}
}
