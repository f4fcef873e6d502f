package metadata

import (
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

const testCluster = "cluster"

func id(n int) (id TopicID) {
	binary.BigEndian.PutUint64(id[:], uint64(n)*0x9E3779B97F4A7C15) // Scatters the ids, and keeps 0 as it is.
	return id
}

// cluster returns an image with the nodes, all active, and no topics.
func cluster(t *testing.T, nodes ...int32) *Image {
	t.Helper()
	m := Empty()
	for _, node := range nodes {
		m = apply(t, m, RegisterNode{ClusterID: testCluster, Node: Node{ID: node, Directories: []string{"d"}}}, nil)
		m = apply(t, m, SetNodeStates{State: Active, Nodes: []Member{m.Node(node).Member()}}, nil)
	}
	return m
}

// topic returns a topic with the nth id, whose partitions are on node 1.
func topic(n int, name string, partitions int) NewTopic {
	return NewTopic{ID: id(n), Name: name, Replicas: slices.Repeat([][]int32{{1}}, partitions)}
}

func create(topics ...NewTopic) CreateTopics {
	return CreateTopics{Topics: topics, MaxPartitions: 1 << 20}
}

// apply applies c as it comes out of the log, and checks the verdicts.
func apply(t *testing.T, m *Image, c Command, want ...error) *Image {
	t.Helper()
	decoded, err := DecodeCommand(EncodeCommand(c))
	if err != nil {
		t.Fatal(err)
	}
	next, verdicts := m.Apply(decoded)
	if !slices.EqualFunc(verdicts, want, errors.Is) {
		t.Fatalf("verdicts on a %T: got %v, want %v", c, verdicts, want)
	}
	return next
}

// replay returns start, and the image after each command.
func replay(t *rapid.T, start *Image, log []Command) []*Image {
	images := []*Image{start}
	for i, c := range log {
		decoded, err := DecodeCommand(EncodeCommand(c))
		if err != nil {
			t.Fatal(err)
		}
		next, _ := images[i].Apply(decoded)
		images = append(images, next)
	}
	return images
}
