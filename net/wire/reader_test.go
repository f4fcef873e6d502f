package wire

import (
	"errors"
	"testing"
)

func TestReaderRefusesForgedFields(t *testing.T) {
	readArray := func(r *Reader) { r.ArrayLen(4) }
	readString := func(r *Reader) { r.String() }
	readBytes := func(r *Reader) { r.NullableBytes() }
	for name, c := range map[string]struct {
		input    string
		flexible bool
		read     func(*Reader)
		want     error
	}{
		"null array":              {"\xff\xff\xff\xff", false, readArray, ErrNull},
		"null compact array":      {"\x00", true, readArray, ErrNull},
		"count beyond the bytes":  {"\x7f\xff\xff\xff", false, readArray, ErrLength},
		"elements that won't fit": {"\x03seven b", true, readArray, ErrLength},
		"elements that just fit":  {"\x03eight by", true, readArray, nil},
		"negative length":         {"\xff\xff\xff\xfe", false, readBytes, ErrLength},
		"largest compact length":  {"\xff\xff\xff\xff\x0f", true, readBytes, ErrLength},
		"varint of 33 bits":       {"\xff\xff\xff\xff\x1f", true, readBytes, ErrVarint},
		"varint of six bytes":     {"\x81\x80\x80\x80\x80\x00", true, readBytes, ErrVarint},
		"unfinished varint":       {"\x80", true, readBytes, ErrShort},
		"null string":             {"\xff\xff", false, readString, ErrNull},
		"empty string":            {"\x00\x00", false, readString, nil},
		"longest string":          {"\x80\x80\x02" + string(make([]byte, 32767)), true, readString, nil},
		"overlong string":         {"\x81\x80\x02" + string(make([]byte, 32768)), true, readString, ErrLongString},
		"forged tag count":        {"\xff\xff\xff\xff\x0f", true, (*Reader).SkipTags, ErrLength},
		"tag beyond the bytes":    {"\x01\x00\x05abc", true, (*Reader).SkipTags, ErrLength},
	} {
		r := NewReader([]byte(c.input), c.flexible)
		c.read(&r)
		if !errors.Is(r.Err(), c.want) {
			t.Errorf("%s: got %v, want %v", name, r.Err(), c.want)
		}
	}
}

func TestReaderKeepsItsFirstError(t *testing.T) {
	r := NewReader([]byte("\xff\xff\x01\x02\x03\x04"), false)
	r.String()
	if v := r.Int32(); v != 0 || !errors.Is(r.Err(), ErrNull) {
		t.Errorf("after a failure it read %d and reports %v", v, r.Err())
	}
}
