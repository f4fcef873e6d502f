package metadata

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// contents is all of an image, found without the snapshot's code, so that a field which that omits still shows.
func contents(m *Image) []any {
	plain := *m
	plain.byName, plain.byID, plain.step = nil, nil, nil
	if len(plain.nodeConfigs) == 0 {
		plain.nodeConfigs = nil
	}
	return []any{plain, slices.Collect(m.Topics()), m.byID.Len()}
}

func TestSnapshotPlusSuffixEqualsFullReplay(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		log := commands().Draw(t, "log")
		images := replay(t, Empty(), log)
		cut := rapid.IntRange(0, len(log)).Draw(t, "cut")
		restored, err := Restore(images[cut].Snapshot()) // Taken after later commands, which must not show in it.
		if err != nil {
			t.Fatal(err)
		}
		for i, got := range replay(t, restored, log[cut:]) {
			want := images[cut+i]
			if !reflect.DeepEqual(contents(got), contents(want)) || !bytes.Equal(got.Snapshot(), want.Snapshot()) {
				t.Fatalf("after %d commands:\ngot  %+v\nwant %+v", cut+i, contents(got), contents(want))
			}
		}
	})
}

// sampleLog has every kind of command and every field.
func sampleLog() []Command {
	node := Node{
		ID: 1, Rack: "r", Endpoints: []Endpoint{{"L", "h", 9092}}, Directories: []string{"d"}, PeerAddress: "p",
		Defaults: Policy{MinISR: 2, Unclean: true},
	}
	kept := topic(1, "a", 2)
	kept.Configs = map[string]string{"k": "v", "j": "w"}
	first, second := PartitionID{Topic: id(1)}, PartitionID{Topic: id(1), Index: 1}
	return []Command{
		RegisterNode{ClusterID: "c", Node: node},
		RegisterNode{ClusterID: "c", Node: Node{ID: 2}},
		create(kept, topic(2, "b", 1)),
		DeleteTopics{IDs: []TopicID{id(2)}},
		ReserveProducerIDs{0, 1000},
		Reassign{Moves: []Move{{ID: second, Replicas: []int32{2}}}},
		DisownReplicas{From: Member{1, 1}, Replicas: []Disowned{{ID: first, Doubtful: true, LastEpoch: 3, End: 4}}},
		ChangePartitions{From: Member{1, 1}, Changes: []PartitionChange{
			{ID: first, Kind: ReplicaFailed, PartitionEpoch: 1},
			{ID: second, Kind: ChangeISR, LeaderEpoch: 5, Joining: []Member{{2, 2}}, Leaving: []int32{3}},
		}},
		SetNodeStates{State: Active, Nodes: []Member{{1, 1}}},
		ElectLeaders{Unclean: true, Partitions: []Election{{ID: second, LeaderEpoch: 1}}},
		AddPartitions{Topics: []Growth{{Topic: id(1), From: 2, Replicas: [][]int32{{2}}}}, MaxPartitions: 9},
		SetConfigs{Changes: []ConfigChange{{Node: 1, Before: map[string]string{"k": "v"}}, {Node: 1, After: map[string]string{"k": "w"}}}},
		UnregisterNode{Node: Member{2, 2}},
	}
}

func TestCommandsRoundTrip(t *testing.T) {
	kinds := map[kind]bool{}
	for _, c := range sampleLog() {
		kinds[c.kind()] = true
		if got, err := DecodeCommand(EncodeCommand(c)); err != nil || !reflect.DeepEqual(got, c) {
			t.Errorf("got %+v, %v; want %+v", got, err, c)
		}
	}
	if len(kinds) != int(kindSetConfigs) {
		t.Errorf("the sample has only %d kinds of command", len(kinds))
	}
}

func sampleImage() *Image {
	m := Empty()
	for _, c := range sampleLog() {
		m, _ = m.Apply(c)
	}
	return m
}

// Directories in use hold these bytes. If this test fails, the change needs a new format version.
func TestFormatIsStable(t *testing.T) {
	var got []string
	for _, c := range sampleLog() {
		got = append(got, hex.EncodeToString(EncodeCommand(c)))
	}
	got = append(got, hex.EncodeToString(sampleImage().Snapshot()))
	want, err := os.ReadFile("testdata/format.hex")
	if err != nil || !slices.Equal(got, strings.Fields(string(want))) {
		t.Errorf("got (%v)\n%s", err, strings.Join(got, "\n"))
	}
}

func TestDamageIsFound(t *testing.T) {
	snapshot := sampleImage().Snapshot()
	for i := range snapshot {
		flipped := slices.Clone(snapshot)
		flipped[i] ^= 1 << (i % 8)
		for _, damaged := range [][]byte{flipped, snapshot[:i]} {
			if _, err := Restore(damaged); !errors.Is(err, ErrDamaged) {
				t.Fatalf("damage at byte %d gives %v", i, err)
			}
		}
	}
}

func TestNewerFormatsAreRefused(t *testing.T) {
	newer := func(sealed []byte) []byte {
		b := sealed[:len(sealed)-checksumSize]
		binary.BigEndian.PutUint16(b, FormatVersion+1)
		return binary.BigEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
	}
	if _, err := Restore(newer(sampleImage().Snapshot())); !errors.Is(err, ErrNewerFormat) {
		t.Errorf("a snapshot gives %v", err)
	}
	if _, err := DecodeCommand(newer(EncodeCommand(sampleLog()[0]))); !errors.Is(err, ErrNewerFormat) {
		t.Errorf("a command gives %v", err)
	}
}

func FuzzApply(f *testing.F) {
	for _, c := range sampleLog() {
		payload, _ := Unseal(EncodeCommand(c))
		f.Add(payload)
	}
	full := sampleImage()
	f.Fuzz(func(t *testing.T, payload []byte) {
		c, err := DecodeCommand(Seal(payload))
		if err != nil {
			return
		}
		for _, m := range []*Image{Empty(), full} {
			before := m.Snapshot()
			once, _ := m.Apply(c)
			again, _ := m.Apply(c)
			if !bytes.Equal(m.Snapshot(), before) || !bytes.Equal(once.Snapshot(), again.Snapshot()) {
				t.Fatalf("%+v is not a pure function of the image", c)
			}
			_, err := Restore(once.Snapshot())
			if err = errors.Join(err, checkStep(m, once)); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func FuzzRestore(f *testing.F) {
	payload, _ := Unseal(sampleImage().Snapshot())
	f.Add(payload)
	f.Fuzz(func(_ *testing.T, payload []byte) {
		if m, err := Restore(Seal(payload)); err == nil {
			for _, c := range sampleLog() {
				m, _ = m.Apply(c)
			}
		}
	})
}
