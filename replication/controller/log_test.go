package controller

import (
	"context"
	"sync"
	"testing"

	"penstock/replication/metadata"
	"penstock/replication/quorum"
)

// fate is what becomes of a proposal.
type fate int

const (
	committed      fate = iota
	dropped             // Leadership is lost before it commits.
	committedBlind      // Leadership is lost, and it commits all the same.
	overtaken           // Another node commits the same command just before.
)

// memoryLog is a log whose proposals meet the fates that a test chooses.
type memoryLog struct {
	mutex   sync.Mutex
	image   *metadata.Image
	fates   []fate
	entries int
	watcher func()
}

func newMemoryLog() *memoryLog { return &memoryLog{image: metadata.Empty()} }

func (l *memoryLog) Watch(changed func()) { l.watcher = changed }

func (l *memoryLog) Image() *metadata.Image {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.image
}

func (l *memoryLog) CatchUp(ctx context.Context) (*metadata.Image, error) {
	return l.Image(), ctx.Err()
}

func (l *memoryLog) Propose(_ context.Context, c metadata.Command) ([]error, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	next := committed
	if len(l.fates) > 0 {
		next, l.fates = l.fates[0], l.fates[1:]
	}
	switch next {
	case dropped:
		return nil, quorum.ErrNotLeader
	case committedBlind:
		l.apply(c)
		return nil, quorum.ErrNotLeader
	case overtaken:
		l.apply(c)
	case committed:
	}
	return l.apply(c), nil
}

func (l *memoryLog) apply(c metadata.Command) (verdicts []error) {
	l.entries++
	l.image, verdicts = l.image.Apply(c)
	return verdicts
}

// started is one start of node 1 on log.
func started(t *testing.T, log Log) *Controller {
	t.Helper()
	c := New(log, Options{MaxPartitions: 2 * MaxPerRequest, OnChange: func(*metadata.Image) {}})
	must(t, c.Register(t.Context(), Registration{Node: metadata.Node{ID: 1}}))
	return c
}

func spec(name string, partitions int) TopicSpec {
	return TopicSpec{Name: name, Partitions: partitions, ReplicationFactor: 1}
}

func create(t *testing.T, c *Controller, name string) Creation {
	return c.CreateTopics(t.Context(), []TopicSpec{spec(name, 1)}, false)[0]
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
