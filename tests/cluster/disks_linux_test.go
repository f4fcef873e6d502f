package cluster

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/tests/volume"
)

func TestPowerCutOnAllNodes(t *testing.T) {
	t.Parallel()
	var volumes []*volume.Volume
	for range combined {
		volumes = append(volumes, volume.New(t, "ext4", 2<<30))
	}
	c := newCluster(t, combined)
	for i, n := range c.nodes {
		n.data = filepath.Join(volumes[i].Dir, "data")
	}
	c.start(c.nodes...)
	l := c.load()
	for range 2 {
		// Paused first, so that none sees another fail.
		for _, n := range c.nodes {
			n.pause()
		}
		for i, n := range c.nodes {
			volumes[i].ShutDown()
			n.kill()
			volumes[i].Remount()
		}
		c.start(c.nodes...)
		l.advance()
	}
	l.audit()
}

// The last to have been in sync beside the leader has all that was committed. The one that left before it does not.
func TestLastReplicaStandingIsWiped(t *testing.T) {
	l := start(t, separate).load()
	brokers := l.brokers()
	stale, complete, last := brokers[0], brokers[1], brokers[2]
	stale.kill()
	l.advance()
	complete.kill()
	l.awaitPartitions("it is alone", []*node{last}, func(p kmsg.MetadataResponseTopicPartition) bool { return len(p.ISR) <= 1 })
	time.Sleep(10 * retryPause) // It is being offered records, and must take none.
	last.kill()
	last.wipe()
	l.start(last, stale)
	l.start(complete)
	l.audit()
}

// Nothing tells the controller of the loss but the node itself, which is still listed as in sync.
func TestWipedNodeIsNotTrusted(t *testing.T) {
	l := start(t, separate).load()
	brokers := l.brokers()
	for _, n := range l.nodes {
		n.pause()
	}
	for _, n := range l.nodes {
		n.kill()
	}
	brokers[0].wipe()
	l.start(append(l.voters(), brokers[0])...)
	l.start(brokers[1:]...)
	l.audit()
}

func TestOldCopyOfADiskIsNotTrusted(t *testing.T) {
	l := start(t, separate).load()
	n := l.brokers()[0]
	n.stop()
	backup := filepath.Join(n.home, "backup")
	must(t, os.CopyFS(backup, os.DirFS(n.data)))
	l.start(n)
	l.awaitInSync()
	l.advance()
	others := except(l.brokers(), n)
	for _, other := range others {
		other.kill()
	}
	n.stop()
	n.wipe()
	must(t, os.Rename(backup, n.data))
	l.start(n)
	l.start(others...)
	l.audit()
}

// A voter that has forgotten what it agreed to must not help one that never knew it to a majority.
func TestWipedVoterElectsNobody(t *testing.T) {
	l := start(t, combined).load()
	knowing, wiped, stale := l.nodes[0], l.nodes[1], l.nodes[2]
	former := l.votingDirectory(wiped)
	stale.kill()
	id := l.createTopic("known-to-two", knowing)
	l.advance()
	knowing.kill()
	wiped.kill()
	wiped.wipe()
	wiped.launch()
	stale.launch()
	if time.Sleep(2 * lease); wiped.serves() || stale.serves() {
		t.Fatal("a wiped voter and a stale one formed a majority")
	}
	l.start(knowing)
	l.awaitInSync()
	if l.createTopic("known-to-two", stale) != id {
		t.Error("a topic that was acknowledged is gone")
	}

	// It gets its vote back by itself, and then the cluster can do without any other.
	l.await("the wiped node votes again", func(context.Context) error {
		if now := l.votingDirectory(wiped); now == former || now == [16]byte{} {
			return errors.New("its new directory is not among the voters")
		}
		return nil
	})
	knowing.kill()
	l.advance()
	l.start(knowing)
	l.audit()
}

func TestRottenSegmentIsRepaired(t *testing.T) {
	l := start(t, combined, "log.retention.check.interval.ms=100").load("segment.ms=100")
	n := l.nodes[0]
	segments := func() []string {
		paths, err := filepath.Glob(filepath.Join(n.data, l.topic+"-0.*", "*.log"))
		must(t, err)
		return paths
	}
	l.await("a segment is sealed", func(context.Context) error {
		if len(segments()) < 3 {
			return errors.New("there are too few")
		}
		return nil
	})
	n.stop()
	rotten := segments()[0]
	content, err := os.ReadFile(rotten)
	must(t, err)
	content[len(content)-2] ^= 1 // In the last record's value.
	must(t, os.WriteFile(rotten, content, 0o600))
	l.start(n)
	l.await("the damaged replica is set aside", func(context.Context) error {
		if slices.Contains(segments(), rotten) {
			return errors.New("it is still in place")
		}
		return nil
	})
	l.audit()
}

// The node's old records would be foreign to the second load.
func TestTopicIsRecreatedWhileANodeIsDown(t *testing.T) {
	first := start(t, combined).load()
	c := first.cluster
	absent, present := c.nodes[0], c.nodes[1]
	absent.kill()
	first.advance()
	first.halt()
	request, broker := kmsg.NewPtrDeleteTopicsRequest(), present.direct()
	request.Topics = []kmsg.DeleteTopicsRequestTopic{{TopicID: first.topicID}}
	c.await("the topic is deleted", func(ctx context.Context) error {
		response, err := request.RequestWith(ctx, broker)
		if err != nil {
			return err
		}
		return ignore(kerr.ErrorForCode(response.Topics[0].ErrorCode), kerr.UnknownTopicID)
	})
	second := c.loadOn(first.topic, c.createTopic(first.topic, present))
	second.advance()
	c.start(absent)
	second.audit()
}
