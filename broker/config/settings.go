package config

import "time"

const never = 100 * 365 * 24 * time.Hour

// setting is a value that the operator gave to a key.
type setting struct {
	name, value string
	origin      string // Where: "file:line" or "--override".
}

// settings are the broker keys that are set, by name. Their values are valid and canonical.
type settings map[string]setting

// value returns what a key is set to, or else its default, which may be null.
func (s settings) value(name string) string {
	if set, ok := s[name]; ok {
		return set.value
	}
	return brokerKeys.must(name).fallback
}

func (s settings) text(name string) string {
	if value := s.value(name); value != null {
		return value
	}
	return ""
}

func (s settings) flag(name string) bool     { return s.text(name) == "true" }
func (s settings) number(name string) int64  { return toNumber(s.text(name)) }
func (s settings) list(name string) []string { return splitList(s.text(name)) }

// duration reads milliseconds. A negative number means never, and so does one that would overflow a deadline.
func (s settings) duration(name string) time.Duration {
	ms := s.number(name)
	if ms < 0 || ms > never.Milliseconds() {
		return never
	}
	return time.Duration(ms) * time.Millisecond
}

// rate reads bytes a second, and gives 0 for no limit. To Kafka 0 is a limit, so it becomes the lowest that there is.
func (s settings) rate(name string) int64 {
	if s.text(name) == maxLong {
		return 0
	}
	return max(s.number(name), 1)
}

// first returns the first of names that is set.
func (s settings) first(names ...string) (setting, bool) {
	for _, name := range names {
		if set, ok := s[name]; ok {
			return set, true
		}
	}
	return setting{}, false
}
