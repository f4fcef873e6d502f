package batch

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"sync"
	"testing"
)

func TestValidateRefusesBadHeaders(t *testing.T) {
	resealed := func(change func(Batch)) func(Batch) Batch {
		return func(b Batch) Batch { change(b); b.seal(); return b }
	}
	declaring := func(count int32) func(Batch) Batch {
		return func(b Batch) Batch { return withBody(b.Codec(), count, b.body()) }
	}
	for name, test := range map[string]struct {
		damage  func(Batch) Batch
		kind    Kind
		mention string
	}{
		"null":              {func(Batch) Batch { return nil }, Invalid, "missing"},
		"half a header":     {func(b Batch) Batch { return b[:30] }, Invalid, "cut short"},
		"cut short":         {func(b Batch) Batch { return b[:len(b)-1] }, Invalid, "one whole batch"},
		"two batches":       {func(b Batch) Batch { return append(b, b...) }, Invalid, "one whole batch"},
		"magic 1":           {resealed(func(b Batch) { b[magicAt] = 1 }), Invalid, "magic 1"},
		"base offset":       {resealed(func(b Batch) { b.SetBaseOffset(1) }), Invalid, "base offset"},
		"flipped bit":       {func(b Batch) Batch { b[len(b)-3] ^= 1; return b }, Corrupt, "CRC"},
		"no records":        {declaring(0), Invalid, "at least one"},
		"negative count":    {declaring(-1), Invalid, "at least one"},
		"count too low":     {declaring(2), Invalid, "more than the 2"},
		"count too high":    {declaring(4), Invalid, "record 3 of the batch is missing"},
		"count at its most": {declaring(math.MaxInt32), Invalid, "record 3 of the batch is missing"},
		"false last delta":  {resealed(func(b Batch) { b.putInt32(lastOffsetDeltaAt, 7) }), Invalid, "last offset delta"},
		"control":           {resealed(func(b Batch) { b[attributesAt+1] |= controlBit }), Invalid, "control"},
		"unknown codec":     {resealed(func(b Batch) { b.setAttributes(5) }), Invalid, "unknown codec 5"},
		"negative sequence": {resealed(func(b Batch) { b.putInt64(producerIDAt, 0) }), Invalid, "negative sequence"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, codec := range codecs {
				wantRefusal(t, test.damage(atTimes(now, now, now).Build(Options{Codec: codec})), kafkaRules(), test.kind, test.mention)
			}
		})
	}
}

func TestValidateRefusesMalformedRecords(t *testing.T) {
	record := func(fields ...[]byte) []byte { return appendNullable(nil, slices.Concat(fields...)) }
	front := varints(0, 0, 1) // Attributes, timestamp delta and offset delta.
	for name, test := range map[string]struct {
		record  []byte
		mention string
	}{
		"negative length":        {varints(-7, 0, 0, 1, -1, -1, 0), "negative length"},
		"no length":              {varints(0), "shorter"},
		"length too low":         {varints(5, 0, 0, 1, -1, -1, 0), "shorter"},
		"spare byte":             {record(front, varints(-1, -1, 0, 0)), "longer"},
		"repeated offset":        {record(varints(0, 0, 0, -1, -1, 0)), "offset delta 0"},
		"skipped offset":         {record(varints(0, 0, 2, -1, -1, 0)), "offset delta 2"},
		"key of -2":              {record(front, varints(-2, 0, -1, 0)), "negative length"},
		"value of -2":            {record(front, varints(-1, -2, 0, 0)), "negative length"},
		"huge key":               {record(front, varints(math.MaxInt32, -1, 0)), "shorter"},
		"value into next record": {record(front, varints(-1, 3, 0)), "shorter"},
		"negative header count":  {record(front, varints(-1, -1, -1)), "negative header count"},
		"huge header count":      {record(front, varints(-1, -1, math.MaxInt32, 0, 0)), "shorter"},
		"null header name":       {record(front, varints(-1, -1, 1, -1, 0)), "null name"},
		"header value of -2":     {record(front, varints(-1, -1, 1, 0, -2, 0)), "negative length"},
		"varint of six bytes":    {record(front, []byte("\x81\x80\x80\x80\x80\x00"), varints(-1, 0)), "overlong"},
		"varint of 33 bits":      {record(front, []byte("\x81\x80\x80\x80\x10"), varints(-1, 0)), "overlong"},
		"varlong of 65 bits":     {record([]byte("\x00\x80\x80\x80\x80\x80\x80\x80\x80\x80\x02"), varints(1, -1, -1, 0)), "overlong"},
	} {
		t.Run(name, func(t *testing.T) {
			// The last record is long, so that the bad one is within reach of skim.
			records := slices.Concat(atTimes(now).records, test.record, record(varints(0, 0, 2, -1, 30), make([]byte, 31)))
			for _, f := range framings {
				wantRefusal(t, withBody(f.codec, 3, f.wrap(records)), kafkaRules(), Invalid, test.mention)
			}
		})
	}
}

func TestValidateLeavesAGoodBatchAsItIs(t *testing.T) {
	records := builderOf(
		Record{Timestamp: -1},
		Record{Timestamp: now + hour, Key: []byte{}, Value: []byte{}},
		Record{Timestamp: 0, Headers: []Header{{"null", nil}, {"", []byte{}}, {"full", []byte("x")}}},
	)
	plainWithSequence := Options{ProducerID: -1, ProducerEpoch: 0, BaseSequence: 0}
	for _, o := range []Options{{}, plainWithSequence, {Codec: Zstd, ProducerID: 4, Transactional: true}} {
		b := records.Build(o)
		if valid := wantAccepted(t, b, kafkaRules()); &valid[0] != &b[0] || !bytes.Equal(valid, records.Build(o)) {
			t.Errorf("a batch with %+v was moved or changed", o)
		}
	}
}

func TestValidateHoldsSizeToTheByte(t *testing.T) {
	b, rules := events(10).Build(Options{}), kafkaRules()
	rules.MaxBytes = len(b)
	wantAccepted(t, b, rules)
	rules.MaxBytes--
	wantRefusal(t, b, rules, TooLarge, "max.message.bytes")
}

func TestValidateRepairsMaxTimestampAndAttributes(t *testing.T) {
	for _, codec := range codecs {
		want := atTimes(5, now, -1, 7).Build(Options{Codec: codec})
		for name, damage := range map[string]func(Batch){
			"unset time":       func(b Batch) { b.putInt64(maxTimestampAt, -1) },
			"time too high":    func(b Batch) { b.putInt64(maxTimestampAt, math.MaxInt64) },
			"append time":      func(b Batch) { b.setAttributes(b.attributes() | logAppendTimeBit) },
			"other attributes": func(b Batch) { b.setAttributes(b.attributes() | 0xFFC0) },
		} {
			b := slices.Clone(want)
			damage(b)
			b.seal()
			if !bytes.Equal(wantAccepted(t, b, kafkaRules()), want) {
				t.Errorf("%v: %s was not repaired", codec, name)
			}
		}
	}
}

func TestValidateStampsAppendTime(t *testing.T) {
	rules := kafkaRules()
	rules.LogAppendTime = true
	for _, codec := range codecs {
		b := wantAccepted(t, atTimes(5, now+100*hour).Build(Options{Codec: codec}), rules)
		if !b.LogAppendTime() || b.MaxTimestamp() != now || b.Codec() != codec {
			t.Errorf("%v: attributes %#x, max timestamp %d", codec, b.attributes(), b.MaxTimestamp())
		}
		wantRefusal(t, b, rules, BadTimestamp, "only a broker")
	}
}

func TestValidateBlamesRecordsOutsideTheTimeLimits(t *testing.T) {
	rules := kafkaRules()
	rules.MaxBeforeMs, rules.MaxAfterMs = 10, 20
	b := atTimes(now-10, now+21, now+20, now-11, -1, math.MinInt64, math.MaxInt64).Build(Options{})
	if got := wantRefusal(t, b, rules, BadTimestamp, "after.max.ms"); !slices.Equal(got, []int32{1, 3, 5, 6}) {
		t.Errorf("blamed records %v", got)
	}
	rules.MaxBeforeMs, rules.MaxAfterMs = math.MaxInt64, math.MaxInt64
	wantAccepted(t, atTimes(0, math.MaxInt64).Build(Options{}), rules)
}

func TestValidateBlamesNullKeys(t *testing.T) {
	rules, value := kafkaRules(), make([]byte, 20)
	rules.RequireKeys = true
	records := builderOf(Record{Key: []byte{}}, Record{Value: value}, Record{Key: value}, Record{Value: value})
	if got := wantRefusal(t, records.Build(Options{}), rules, Invalid, "needs a key"); !slices.Equal(got, []int32{1, 3}) {
		t.Errorf("blamed records %v", got)
	}
	records.Add(Record{Key: value, Timestamp: now + 2*hour})
	wantRefusal(t, records.Build(Options{}), rules, BadTimestamp, "record 4")

	if got := wantRefusal(t, events(1000).Build(Options{}), rules, Invalid, "record 0"); len(got) != maxRecordErrors {
		t.Errorf("blamed %d records, want the list capped at %d", len(got), maxRecordErrors)
	}
}

func TestValidateGivesUpOnHeavyWork(t *testing.T) {
	const limit = 32 << 10
	light, heavy := events(150), events(2500)
	dense := builderOf(Record{Value: make([]byte, 10*limit)})
	for _, f := range framings {
		if _, err := Validate(withBody(f.codec, light.count, f.wrap(light.records)), kafkaRules(), limit); err != nil {
			t.Errorf("%s, light: %v", f.name, err)
		}
		for _, records := range []*Builder{heavy, dense} {
			b := withBody(f.codec, records.count, f.wrap(records.records))
			b.putInt64(maxTimestampAt, -1)
			b.seal()
			before := slices.Clone(b)
			if _, err := Validate(b, kafkaRules(), limit); !errors.Is(err, ErrHeavy) || !bytes.Equal(b, before) {
				t.Errorf("%s, %d records: got %v, want ErrHeavy and no change", f.name, records.count, err)
			}
			wantAccepted(t, b, kafkaRules())
		}
	}
}

func TestValidateIsSafeForConcurrentUse(t *testing.T) {
	var group sync.WaitGroup
	for i, f := range framings {
		records := events(100 + 60*i)
		b := withBody(f.codec, records.count, f.wrap(records.records))
		group.Go(func() {
			for range 5 {
				if _, err := Validate(b, kafkaRules(), 0); err != nil || b.MaxTimestamp() != records.maxTimestamp {
					t.Errorf("%s: max timestamp %d, %v", f.name, b.MaxTimestamp(), err)
				}
			}
		})
	}
	group.Wait()
}
