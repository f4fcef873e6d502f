package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/pierrec/lz4/v4"
)

// twin parses records in the plainest way, all in memory.
type twin struct {
	rest []byte
	bad  bool
}

func (p *twin) long() int64 {
	v, n := binary.Varint(p.rest)
	p.bad, p.rest = p.bad || n <= 0, p.rest[max(n, 0):]
	return v
}

func (p *twin) int() int {
	before := len(p.rest)
	v := p.long()
	p.bad = p.bad || before-len(p.rest) > 5 || v != int64(int32(v))
	return int(v)
}

func (p *twin) take(n int) (taken []byte) {
	if p.bad = p.bad || n < 0 || n > len(p.rest); !p.bad {
		taken, p.rest = p.rest[:n], p.rest[n:]
	}
	return taken
}

func (p *twin) null() bool {
	n := p.int()
	if n != -1 {
		p.take(n)
	}
	return n == -1
}

type verdict struct {
	Malformed    bool
	Blamed       []int32
	MaxTimestamp int64 // Only of an accepted batch.
}

func naiveVerdict(records []byte, count int32, rules *Rules) verdict {
	all, latest := twin{rest: records}, int64(-1)
	var blamed []int32
	for i := range count {
		r := twin{rest: all.take(all.int())}
		r.take(1)
		timestamp, delta, keyless := now+r.long(), r.int(), r.null()
		r.null()
		headers := r.int()
		for ; headers > 0 && !r.bad; headers-- {
			r.take(r.int())
			r.null()
		}
		if all.bad || r.bad || len(r.rest) > 0 || headers < 0 || delta != int(i) {
			return verdict{Malformed: true}
		}
		untimely := timestamp != -1 && (timestamp < now-rules.MaxBeforeMs || timestamp > now+rules.MaxAfterMs)
		if untimely || keyless && rules.RequireKeys {
			if blamed = append(blamed, i); len(blamed) == maxRecordErrors {
				return verdict{Blamed: blamed}
			}
		}
		latest = max(latest, timestamp)
	}
	switch {
	case len(all.rest) > 0:
		return verdict{Malformed: true}
	case blamed != nil:
		return verdict{Blamed: blamed}
	}
	return verdict{MaxTimestamp: latest}
}

func verdictOf(b Batch, rules *Rules) verdict {
	valid, err := Validate(b, rules, 0)
	if refusal, ok := errors.AsType[*Error](err); ok {
		return verdict{Malformed: refusal.Records == nil, Blamed: blamed(refusal)}
	}
	return verdict{MaxTimestamp: valid.MaxTimestamp()}
}

// randomRecords favours the sizes at which a varint grows by a byte.
func randomRecords(random *rand.Rand) *Builder {
	field := func() []byte {
		switch random.IntN(100) {
		case 0:
			return make([]byte, 8180+random.IntN(20))
		case 1, 2, 3, 4, 5, 6, 7, 8:
			return nil
		}
		return bytes.Repeat([]byte{byte(random.IntN(4))}, random.IntN(2)*55+random.IntN(12))
	}
	b, spread := new(Builder), int64(1)<<random.IntN(24)
	for i := range 1 + random.IntN(1+random.IntN(2)*5+random.IntN(8)/7*80) {
		r := Record{Timestamp: now + min(int64(i), 1)*(random.Int64N(2*spread)-spread), Key: field(), Value: field()}
		for range random.IntN(2) * random.IntN(4) {
			r.Headers = append(r.Headers, Header{string(field()), field()})
		}
		b.Add(r)
	}
	return b
}

func TestValidateAgreesWithNaiveTwin(t *testing.T) {
	outcomes := map[string]int{}
	for seed := range uint64(6000) {
		random := rand.New(rand.NewPCG(seed, 0))
		b := randomRecords(random)
		for range random.IntN(3) {
			at := random.IntN(min(len(b.records), 8<<random.IntN(12)))
			b.records[at] = []byte{b.records[at] + 1, b.records[at] - 2, b.records[at] ^ 0x80, 1, 0xFF}[random.IntN(5)]
		}
		rules := kafkaRules()
		rules.RequireKeys, rules.MaxBeforeMs, rules.MaxAfterMs = random.IntN(4) == 0, 1<<random.IntN(40), 1<<random.IntN(40)
		f := framings[0]
		if seed%10 == 0 {
			f = framings[random.IntN(len(framings))]
		}
		want := naiveVerdict(b.records, b.count, rules)
		if got := verdictOf(withBody(f.codec, b.count, f.wrap(b.records)), rules); !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d, %s: got %+v, want %+v", seed, f.name, got, want)
		}
		switch {
		case want.Malformed:
			outcomes["malformed"]++
		case want.Blamed != nil:
			outcomes["blamed"]++
		default:
			outcomes["accepted"]++
		}
	}
	if min(outcomes["malformed"], outcomes["blamed"], outcomes["accepted"]) < 500 {
		t.Errorf("the cases are lopsided: %v", outcomes)
	}
}

// A miss in skim costs only speed, so no other test would notice one.
func TestSkimTakesOrdinaryRecords(t *testing.T) {
	b := events(10_000)
	b.Add(Record{Timestamp: now - 500_000, Key: make([]byte, 200), Value: make([]byte, 500_000)})
	b.Add(Record{Timestamp: now, Key: []byte{}, Headers: []Header{{"trace", make([]byte, 70)}, {"null", nil}}})
	b.Add(Record{Timestamp: now, Value: make([]byte, 20)})
	c := newRecordChecker(b.Build(Options{}), kafkaRules())
	c.chunk = b.records
	if c.skim(); c.index != b.count {
		t.Errorf("skim stopped at record %d of %d", c.index, b.count)
	}
}

func FuzzRecords(f *testing.F) {
	for seed := range uint64(8) {
		b := randomRecords(rand.New(rand.NewPCG(seed, 0)))
		f.Add(b.records, uint8(b.count-1), seed%2 == 0)
	}
	f.Fuzz(func(t *testing.T, records []byte, lastDelta uint8, requireKeys bool) {
		rules, count := kafkaRules(), int32(lastDelta)+1
		rules.RequireKeys, rules.MaxBytes = requireKeys, math.MaxInt32
		want := naiveVerdict(records, count, rules)
		for _, b := range []Batch{withBody(None, count, records), withBody(Snappy, count, xerial(records, 29))} {
			if got := verdictOf(b, rules); !reflect.DeepEqual(got, want) {
				t.Fatalf("%v: got %+v, want %+v", b.Codec(), got, want)
			}
		}
	})
}

// FuzzValidate requires that whatever is accepted can be read by the libraries, and that a limit changes no verdict.
func FuzzValidate(f *testing.F) {
	for _, framing := range framings {
		f.Add([]byte(withBody(framing.codec, 3, framing.wrap(events(3).records))))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		b, rules := Batch(slices.Clone(data)), kafkaRules()
		rules.MaxDecompressedBytes = 4 << 20
		if len(b) >= HeaderSize {
			b.putInt64(baseTimestampAt, now)
			b.seal()
		}
		_, _, _, _ = b.FirstAtOrAfter(now) // It must not panic.
		var limited, err error
		wantAllocatesUnder(t, 4<<20, func() { _, limited = Validate(b, rules, 64<<10) })
		wantAllocatesUnder(t, maxWindowBytes+8<<20, func() { _, err = Validate(b, rules, 0) })
		if !errors.Is(limited, ErrHeavy) && (limited == nil) != (err == nil) {
			t.Fatalf("with a limit: %v; without: %v", limited, err)
		}
		if err != nil {
			return
		}
		if got := naiveVerdict(must(expand(b)), b.Count(), rules); !reflect.DeepEqual(got, verdict{MaxTimestamp: b.MaxTimestamp()}) {
			t.Fatalf("accepted with max timestamp %d, but the twin says %+v", b.MaxTimestamp(), got)
		}
	})
}

// FuzzLZ4Block requires the short cut for small blocks to agree with the route that measures them.
func FuzzLZ4Block(f *testing.F) {
	f.Add(lz4BlockOf(events(3).records))
	for n := range byte(7) {
		f.Add(append([]byte{0x1F, 0xFF, 1, 0, 0xFF, 3, n << 4}, make([]byte, n)...))
	}
	quick, measured := &workspace{maxBytes: math.MaxInt64}, &workspace{maxBytes: math.MaxInt64}
	f.Fuzz(func(t *testing.T, block []byte) {
		got, gotErr := decodeLZ4Block(block, int(lz4.Block64Kb), true, quick)
		want, wantErr := decodeLZ4Block(block, int(lz4.Block64Kb), false, measured)
		if !errors.Is(gotErr, wantErr) || !bytes.Equal(got, want) {
			t.Fatalf("got %x, %v, want %x, %v", got, gotErr, want, wantErr)
		}
	})
}
