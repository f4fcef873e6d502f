package metadata

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// contents is all of an image, found without the snapshot's code, so that a field which that omits still shows.
func contents(m *Image) []any {
	plain := *m
	plain.byName, plain.byID, plain.step = nil, nil, nil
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
	node := Node{ID: 1, Rack: "r", Endpoints: []Endpoint{{"L", "h", 9092}}, Directories: []string{"d"}}
	kept := topic(1, "a", 2)
	kept.Configs = map[string]string{"k": "v", "j": "w"}
	return []Command{
		RegisterNode{ClusterID: "c", Node: node},
		create(kept, topic(2, "b", 1)),
		DeleteTopics{IDs: []TopicID{id(2)}},
		ReserveProducerIDs{0, 1000},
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
	want := []string{
		"00010202630200027202024c0268888e0102026480595160",
		"00010480808001049e3779b97f4a7c150000000000000000026104026a0277026b027604020202023c6ef372fe94f82a0000" +
			"00000000000002620002020207ad6735",
		"000106023c6ef372fe94f82a00000000000000000fd247d0",
		"00010800d00ffc7d8198",
		"0001026302d00f020202027202024c0268888e01020264023c6ef372fe94f82a000000000000000000029e3779b97f4a7c15" +
			"0000000000000000026104026a0277026b02760402000002020202020000020202023fda1a06",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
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
			if _, err := Restore(once.Snapshot()); err != nil {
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
