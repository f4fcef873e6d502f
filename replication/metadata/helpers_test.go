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

// cluster returns an image with the nodes and no topics.
func cluster(t *testing.T, nodes ...int32) *Image {
	t.Helper()
	m := Empty()
	for _, node := range nodes {
		m = apply(t, m, RegisterNode{ClusterID: testCluster, Node: Node{ID: node}}, nil)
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

// commands draws from so few ids and names that commands often meet, repeat and contradict each other.
func commands() *rapid.Generator[[]Command] {
	ids := rapid.Map(rapid.IntRange(0, 12), id)
	node := rapid.Int32Range(1, 2)
	newTopic := rapid.Custom(func(t *rapid.T) NewTopic {
		return NewTopic{
			ID:       ids.Draw(t, "id"),
			Name:     rapid.SampledFrom([]string{"a", "ab", "a.b", "a_b", "c", "d", ".."}).Draw(t, "name"),
			Configs:  rapid.MapOfN(rapid.StringN(0, 2, 4), rapid.StringN(0, 2, 4), 0, 4).Draw(t, "configs"),
			Replicas: rapid.SliceOfN(rapid.SliceOfN(node, 1, 2), 0, 2).Draw(t, "replicas"),
		}
	})
	command := rapid.Custom(func(t *rapid.T) Command {
		switch rapid.IntRange(0, 4).Draw(t, "kind") {
		case 0:
			return RegisterNode{ClusterID: testCluster, Node: Node{
				ID: node.Draw(t, "node"), Epoch: rapid.Int64Range(0, 2).Draw(t, "epoch"), Rack: "r",
				Endpoints: []Endpoint{{"PLAINTEXT", "host", 9092}}, Directories: []string{"x", "y"},
			}}
		case 1:
			return DeleteTopics{IDs: rapid.SliceOfN(ids, 0, 4).Draw(t, "ids")}
		case 2:
			first := rapid.Int64Range(0, 3).Draw(t, "first")
			return ReserveProducerIDs{First: first, End: first + rapid.Int64Range(-1, 2).Draw(t, "count")}
		default:
			return CreateTopics{Topics: rapid.SliceOfN(newTopic, 0, 4).Draw(t, "topics"), MaxPartitions: 6}
		}
	})
	return rapid.SliceOfN(command, 10, 50)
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
