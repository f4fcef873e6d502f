package broker

import (
	"context"
	"errors"
	"sync"
	"time"

	"penstock/broker/api"
	"penstock/engine"
	"penstock/replication"
	"penstock/replication/controller"
	"penstock/replication/metadata"
	"penstock/replication/quorum"
)

// registerTimeout turns a disk that hangs into an error. A healthy one needs milliseconds.
const registerTimeout = 2 * time.Minute

// openState recovers the logs and the metadata side by side, and returns what requests act on.
func (n *Node) openState(l *layout, limits limits) (api.Options, error) {
	var (
		logs      *engine.Engine
		engineErr error
		opening   sync.WaitGroup
		feed      imageFeed
	)
	openEngine := func() { logs, engineErr = engine.Open(n.engineOptions(limits)) }
	// A new directory beside old ones may be the mount point of a missing disk. Registration tells, so it goes first.
	inDoubt := l.cluster != "" && l.hasNewcomer()
	if !inDoubt {
		opening.Go(openEngine)
	}
	control, err := n.register(l, feed.publish)
	if inDoubt && err == nil {
		openEngine()
	}
	opening.Wait()
	if logs != nil {
		n.onClose(logs.Close)
	}
	if err := errors.Join(err, engineErr); err != nil {
		return api.Options{}, err
	}
	n.watch(logs.Failed())

	replicas := replication.NewManager(n.config.NodeID, logs, func(overrides map[string]string) replication.Settings {
		return replicaSettings(n.config.Topic(overrides))
	}, n.logger)
	feed.attach(replicas)
	n.onClose(feed.detach)
	return api.Options{Config: n.config, Controller: control, Replicas: replicas, Engine: logs, Logger: n.logger}, nil
}

// register opens the metadata, records this start in it, and completes the claim on new directories.
func (n *Node) register(l *layout, onChange func(*metadata.Image)) (*controller.Controller, error) {
	q, err := quorum.Open(quorum.Options{Dir: l.metadataPath(), NodeID: n.config.NodeID, Logger: n.logger})
	if err != nil {
		return nil, err
	}
	n.onClose(q.Close)
	n.watch(q.Failed())

	control := controller.New(q, controller.Options{MaxPartitions: n.config.MaxPartitions, OnChange: onChange})
	ctx, cancel := context.WithTimeout(context.Background(), registerTimeout)
	defer cancel()
	if err := control.Register(ctx, n.registration(l)); err != nil {
		return nil, err
	}
	return control, l.join(control.Image().ClusterID())
}

// imageFeed carries the metadata to the replicas, which exist only while the engine is open.
type imageFeed struct {
	mu       sync.Mutex
	latest   *metadata.Image
	replicas *replication.Manager
}

func (f *imageFeed) publish(image *metadata.Image) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.latest = image
	if f.replicas != nil {
		f.replicas.Apply(image)
	}
}

// attach must follow registration, which publishes the first image.
func (f *imageFeed) attach(replicas *replication.Manager) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.replicas = replicas
	replicas.Apply(f.latest)
}

func (f *imageFeed) detach() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.replicas = nil
	return nil
}
