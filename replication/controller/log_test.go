package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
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
	rival   metadata.Command // Committed just before the next proposal.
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
	if l.rival != nil {
		l.apply(l.rival)
		l.rival = nil
	}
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
	must(t, join(t, c, nodeWithDisk(1, "first")))
	return c
}

// join registers a node, and activates it.
func join(t *testing.T, c *Controller, r Registration) error {
	who, err := c.Register(t.Context(), r)
	if err != nil {
		return err
	}
	return c.SetState(t.Context(), who, metadata.Active)
}

// threeNodes returns node 1's controller in a cluster of three, whose topic t has a partition led by each.
func threeNodes(t *testing.T, options Options) (*Controller, *memoryLog) {
	t.Helper()
	log := newMemoryLog()
	options.MaxPartitions, options.OnChange, options.Logger = 2*MaxPerRequest, func(*metadata.Image) {}, slog.New(slog.DiscardHandler)
	c := New(log, options)
	for id := range int32(3) {
		must(t, join(t, c, nodeWithDisk(id+1, "first")))
	}
	must(t, c.CreateTopics(t.Context(), []TopicSpec{{Name: "t", Partitions: 3, ReplicationFactor: 3}}, false)[0].Err)
	return c, log
}

func nodeWithDisk(id int32, disk string) Registration {
	return Registration{Node: metadata.Node{ID: id, Directories: []string{fmt.Sprint(disk, id)}}}
}

func wantErrors(t *testing.T, got []error, want ...error) {
	t.Helper()
	if !slices.EqualFunc(got, want, errors.Is) {
		t.Fatalf("got %v, want %v", got, want)
	}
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
