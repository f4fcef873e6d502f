package loadgen

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// retryInterval is far below the client's default, which would show in the time that a restarted broker takes to serve.
const retryInterval = 20 * time.Millisecond

// A Load is a workload with a topic of its own on a cluster. Leaders must stay where they are while it is in use.
type Load struct {
	workload Workload
	topic    string
	client   *kgo.Client
	admin    *kadm.Client
	leaders  map[string][]int32 // The partitions that each address leads.
}

// Prepare creates a topic for the workload, and waits until every partition answers. Close deletes it.
func Prepare(ctx context.Context, servers []string, w Workload) (*Load, error) {
	if err := w.Check(); err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(servers...), kgo.ClientID(clientID), kgo.MetadataMinAge(retryInterval),
		kgo.RetryBackoffFn(func(int) time.Duration { return retryInterval }))
	if err != nil {
		return nil, fmt.Errorf("bad bootstrap servers; give host:port: %w", err)
	}
	l := &Load{workload: w, topic: "loadgen-" + strings.ToLower(rand.Text()), client: client, admin: kadm.NewClient(client)}
	if err := client.Ping(ctx); err != nil {
		client.Close()
		return nil, fmt.Errorf("no broker answers at %s; check the address, and that it needs neither TLS nor SASL: %w",
			strings.Join(servers, ","), err)
	}
	if err := l.createTopic(ctx); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	if err := retry(ctx, l.findLeaders); err != nil {
		return nil, errors.Join(fmt.Errorf("topic %s did not become ready: %w", l.topic, err), l.Close())
	}
	return l, nil
}

// Topic returns the name of the load's topic.
func (l *Load) Topic() string { return l.topic }

// Close deletes the topic.
func (l *Load) Close() error {
	defer l.Abandon()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if _, err := l.admin.DeleteTopic(ctx, l.topic); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return fmt.Errorf("cannot delete topic %s; delete it yourself: %w", l.topic, err)
	}
	return nil
}

// Abandon is Close for a cluster that is about to be thrown away: it leaves the topic.
func (l *Load) Abandon() { l.client.Close() }

func (l *Load) createTopic(ctx context.Context) error {
	// A request that is given up on might still take effect, after the deletion that should undo it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	configs := make(map[string]*string, len(l.workload.TopicConfigs))
	for key, value := range l.workload.TopicConfigs {
		configs[key] = &value
	}
	const defaultReplicas = -1
	replicas := int16(cmp.Or(l.workload.Replicas, defaultReplicas))
	response, err := l.admin.CreateTopic(ctx, int32(l.workload.Partitions), replicas, configs, l.topic)
	if err != nil && response.ErrMessage != "" {
		return fmt.Errorf("cannot create a topic: %w (the broker says %q)", err, response.ErrMessage)
	}
	if err != nil {
		return fmt.Errorf("cannot create a topic: %w", err)
	}
	return nil
}

func (l *Load) findLeaders(ctx context.Context) error {
	metadata, err := l.admin.Metadata(ctx, l.topic)
	if err != nil {
		return err
	}
	topic := metadata.Topics[l.topic]
	if topic.Err != nil {
		return topic.Err
	}
	addresses := map[int32]string{}
	for _, broker := range metadata.Brokers {
		addresses[broker.NodeID] = net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port)))
	}
	l.leaders = map[string][]int32{}
	for index := range int32(l.workload.Partitions) {
		partition, listed := topic.Partitions[index]
		address, led := addresses[partition.Leader]
		if !listed || !led {
			return fmt.Errorf("partition %d: %w", index, kerr.LeaderNotAvailable)
		}
		if len(partition.ISR) < l.workload.Replicas {
			return fmt.Errorf("partition %d: %w", index, kerr.NotEnoughReplicas)
		}
		l.leaders[address] = append(l.leaders[address], index)
	}
	// One node may name a leader before that leader has heard of it.
	_, err = l.offsets(ctx, l.admin.ListEndOffsets)
	return err
}

// FewestInSync returns the size of the smallest ISR among the topic's partitions.
func (l *Load) FewestInSync(ctx context.Context) (int, error) {
	fewest := math.MaxInt
	err := retry(ctx, func(ctx context.Context) error {
		metadata, err := l.admin.Metadata(ctx, l.topic)
		if err != nil {
			return err
		}
		for _, partition := range metadata.Topics[l.topic].Partitions {
			fewest = min(fewest, len(partition.ISR))
		}
		return metadata.Topics[l.topic].Err
	})
	if err != nil {
		return 0, fmt.Errorf("cannot describe topic %s: %w", l.topic, err)
	}
	return fewest, nil
}

// offsets returns an offset for each partition, in their order. The node that is asked where the leaders are may not
// know the topic yet, even if another did.
func (l *Load) offsets(ctx context.Context, list func(context.Context, ...string) (kadm.ListedOffsets, error)) ([]int64, error) {
	var listed kadm.ListedOffsets
	err := retry(ctx, func(ctx context.Context) (err error) {
		if listed, err = list(ctx, l.topic); err != nil {
			return err
		}
		if err = listed.Error(); err == nil && len(listed[l.topic]) < l.workload.Partitions {
			return kerr.UnknownTopicOrPartition
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot list offsets: %w", err)
	}
	offsets := make([]int64, l.workload.Partitions)
	listed.Each(func(o kadm.ListedOffset) {
		if o.Partition >= 0 && int(o.Partition) < len(offsets) {
			offsets[o.Partition] = o.Offset
		}
	})
	return offsets, nil
}

func (l *Load) newIdentity(ctx context.Context) (id identity, err error) {
	err = retry(ctx, func(ctx context.Context) error {
		response, err := kmsg.NewPtrInitProducerIDRequest().RequestWith(ctx, l.client)
		if err != nil {
			return err
		}
		id = identity{response.ProducerID, response.ProducerEpoch}
		return kerr.ErrorForCode(response.ErrorCode)
	})
	if err != nil {
		return id, fmt.Errorf("cannot get a producer id: %w", err)
	}
	return id, nil
}

// dialFetchers divides the partitions that an address leads among at most n fetchers.
func (l *Load) dialFetchers(ctx context.Context, address string, n int, offsets []int64) ([]*fetcher, error) {
	partitions := l.leaders[address]
	fetchers := make([]*fetcher, min(n, len(partitions)))
	for i := range fetchers {
		c, err := dial(ctx, address)
		if err != nil {
			return nil, err
		}
		share := map[int32]int64{}
		for j := i; j < len(partitions); j += len(fetchers) {
			share[partitions[j]] = offsets[partitions[j]]
		}
		fetchers[i] = newFetcher(c, l.topic, share)
	}
	return fetchers, nil
}

// retry repeats attempt for as long as the cluster's answer amounts to "not yet", within the limits of patience.
func retry(ctx context.Context, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := attempt(ctx)
		if !kerr.IsRetriable(err) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(retryInterval):
		}
	}
}
