package broker

import (
	"maps"
	"sync"
	"sync/atomic"

	"penstock/broker/config"
	"penstock/replication"
	"penstock/replication/metadata"
)

// feed carries each new image to what depends on it: the dynamic configs, the replicas, and the node's own watch.
type feed struct {
	file    *config.Config
	current atomic.Pointer[config.Config]
	changed chan struct{} // For one reader. Signals that it has not yet seen are merged.

	mu       sync.Mutex
	latest   *metadata.Image
	replicas *replication.Manager // Nil until the node has vouched for its logs.
}

func newFeed(file *config.Config) *feed {
	f := &feed{file: file, changed: make(chan struct{}, 1), latest: metadata.Empty()}
	f.current.Store(file)
	return f
}

// config returns the node's settings with the dynamic configs laid over them. It takes no lock.
func (f *feed) config() *config.Config { return f.current.Load() }

func (f *feed) image() *metadata.Image {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.latest
}

func (f *feed) publish(image *metadata.Image) {
	f.mu.Lock()
	defer f.mu.Unlock()
	cluster, node := image.NodeConfigs(metadata.AllNodes), image.NodeConfigs(f.file.NodeID)
	if !maps.Equal(cluster, f.latest.NodeConfigs(metadata.AllNodes)) || !maps.Equal(node, f.latest.NodeConfigs(f.file.NodeID)) {
		f.current.Store(f.file.With(cluster, node))
		if f.replicas != nil {
			f.configureReplicas()
		}
	}
	if f.latest = image; f.replicas != nil {
		f.replicas.Apply(image)
	}
	select {
	case f.changed <- struct{}{}:
	default:
	}
}

// attach must follow registration, which publishes the first image.
func (f *feed) attach(replicas *replication.Manager) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.replicas = replicas
	f.configureReplicas()
	replicas.Apply(f.latest)
}

func (f *feed) configureReplicas() {
	f.replicas.Reconfigure()
	f.replicas.SetThrottles(f.config().LeaderThrottle, f.config().FollowerThrottle)
}
