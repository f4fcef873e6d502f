package batch

import (
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestHeaderAgreesWithFranzGo(t *testing.T) {
	b := atTimes(50, 70, 60).Build(Options{Codec: LZ4, ProducerID: 1 << 40, ProducerEpoch: 3, BaseSequence: 9, Transactional: true})
	b.SetBaseOffset(1 << 33)
	b.SetLeaderEpoch(12)
	if err := b.CheckCRC(); err != nil {
		t.Fatalf("setting the offset and epoch broke the CRC: %v", err)
	}
	var k kmsg.RecordBatch
	if err := k.ReadFrom(b); err != nil {
		t.Fatal(err)
	}
	h := b[:HeaderSize:HeaderSize]
	for name, values := range map[string][3]int64{
		"base offset":    {1 << 33, h.BaseOffset(), k.FirstOffset},
		"last offset":    {1<<33 + 2, h.LastOffset(), k.FirstOffset + int64(k.LastOffsetDelta)},
		"size":           {int64(len(b)), int64(h.Size()), int64(k.Length) + 12},
		"leader epoch":   {12, int64(h.LeaderEpoch()), int64(k.PartitionLeaderEpoch)},
		"codec":          {3, int64(h.Codec()), int64(k.Attributes - 0x10)},
		"base timestamp": {50, h.BaseTimestamp(), k.FirstTimestamp},
		"max timestamp":  {70, h.MaxTimestamp(), k.MaxTimestamp},
		"producer id":    {1 << 40, h.ProducerID(), k.ProducerID},
		"producer epoch": {3, int64(h.ProducerEpoch()), int64(k.ProducerEpoch)},
		"base sequence":  {9, int64(h.BaseSequence()), int64(k.FirstSequence)},
		"count":          {3, int64(h.Count()), int64(k.NumRecords)},
	} {
		if want, ours, theirs := values[0], values[1], values[2]; ours != want || theirs != want {
			t.Errorf("%s: we read %d and franz-go %d, want %d", name, ours, theirs, want)
		}
	}
	if !h.Transactional() || h.Control() || h.LogAppendTime() {
		t.Errorf("attributes %#x are misread", k.Attributes)
	}
}

func TestLastSequence(t *testing.T) {
	for want, o := range map[int32]Options{
		-1:            {},
		2:             {Idempotent: true},
		math.MaxInt32: {BaseSequence: math.MaxInt32 - 2},
		0:             {BaseSequence: math.MaxInt32 - 1},
		1:             {BaseSequence: math.MaxInt32},
	} {
		if got := atTimes(1, 2, 3).Build(o).LastSequence(); got != want {
			t.Errorf("three records with %+v end at %d, want %d", o, got, want)
		}
	}
}

func TestCheckHeader(t *testing.T) {
	good := atTimes(now).Build(Options{})[:HeaderSize]
	if err := good.CheckHeader(); err != nil {
		t.Fatal(err)
	}
	if good[:HeaderSize-1].CheckHeader() == nil {
		t.Error("a short header passed")
	}
	for name, damage := range map[string]func(Batch){
		"zeros":           func(b Batch) { clear(b) },
		"old magic":       func(b Batch) { b[magicAt] = 1 },
		"short length":    func(b Batch) { b.putInt32(lengthAt, HeaderSize-uncounted-1) },
		"negative length": func(b Batch) { b.putInt32(lengthAt, -100) },
		"huge length":     func(b Batch) { b.putInt32(lengthAt, math.MaxInt32) },
		"negative delta":  func(b Batch) { b.putInt32(lastOffsetDeltaAt, -1) },
	} {
		b := slices.Clone(good)
		if damage(b); b.CheckHeader() == nil {
			t.Errorf("%s passed", name)
		}
	}
}

func TestCheckCRCSeesEveryCutAndFlip(t *testing.T) {
	b := atTimes(now, now).Build(Options{})
	if err := append(b, "the next batch"...).CheckCRC(); err != nil {
		t.Fatal(err)
	}
	for i := range b {
		if b[:i].CheckCRC() == nil {
			t.Errorf("a cut at byte %d passed", i)
		}
		b[i] ^= 0x40
		if covered := i >= crcAt || lengthAt <= i && i < leaderEpochAt; covered != (b.CheckCRC() != nil) {
			t.Errorf("a flip in byte %d gave %v", i, b.CheckCRC())
		}
		b[i] ^= 0x40
	}
}

func TestFirstAtOrAfter(t *testing.T) {
	for _, codec := range codecs {
		b := atTimes(20, -1, 10, 40, 30, 40).Build(Options{Codec: codec})
		b.SetBaseOffset(100)
		for timestamp, want := range map[int64][2]int64{0: {100, 20}, 20: {100, 20}, 21: {103, 40}, 30: {103, 40}, 40: {103, 40}} {
			if offset, found, ok, err := b.FirstAtOrAfter(timestamp); [2]int64{offset, found} != want || !ok || err != nil {
				t.Errorf("%v at %d: got %d, %d, %v, %v, want %d", codec, timestamp, offset, found, ok, err, want)
			}
		}
		if _, _, ok, err := b.FirstAtOrAfter(41); ok || err != nil {
			t.Errorf("%v past the last time: got %v, %v", codec, ok, err)
		}
		if _, _, _, err := b[:len(b)-1].FirstAtOrAfter(0); err == nil {
			t.Errorf("%v: a cut batch was searched", codec)
		}
		if _, _, _, err := withBody(codec, 1, []byte("garbage")).FirstAtOrAfter(0); err == nil {
			t.Errorf("%v: garbage was searched", codec)
		}
	}
}

func TestFirstAtOrAfterGoesByAppendTime(t *testing.T) {
	rules := kafkaRules()
	rules.LogAppendTime = true
	b := wantAccepted(t, atTimes(1, now+5).Build(Options{}), rules)
	if offset, found, ok, err := b.FirstAtOrAfter(2); offset != 0 || found != now || !ok || err != nil {
		t.Errorf("got %d, %d, %v, %v, want the first record at the append time", offset, found, ok, err)
	}
}
