package config

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Type is the type of a key's value, numbered as in DescribeConfigs.
type Type int8

// The types of Kafka's keys.
const (
	Boolean Type = iota + 1
	String
	Int
	Short
	Long
	Double
	List
	Class
	Password
)

func (t Type) String() string {
	return [...]string{"unknown", "boolean", "string", "int", "short", "long", "double", "list", "class", "password"}[t]
}

// bits is the width of an integer type, and 0 for any other.
func (t Type) bits() int {
	switch t {
	case Short:
		return 16
	case Int:
		return 32
	case Long:
		return 64
	}
	return 0
}

// null is the default of a key that has none. A value cannot be mistaken for it: input with a NUL is refused.
const null = "\x00"

// key is a row of the table.
type key struct {
	name     string
	kind     Type
	fallback string // The default.
	allowed  rule
	about    string // Empty where the section says it all.
}

// rule narrows the values of a type. On a list it applies to each item.
type rule struct {
	text    string
	accepts func(string) bool
	choices []string
}

var anything = rule{}

func atLeast(low float64) rule {
	return numbers("at least "+decimal(low), func(n float64) bool { return n >= low })
}

func between(low, high float64) rule {
	return numbers(decimal(low)+" to "+decimal(high), func(n float64) bool { return n >= low && n <= high })
}

func numbers(text string, accepts func(float64) bool) rule {
	return rule{text: text, accepts: func(value string) bool {
		n, err := strconv.ParseFloat(value, 64)
		return err == nil && accepts(n)
	}}
}

func matching(text, pattern string) rule {
	return rule{text: text, accepts: regexp.MustCompile("^(" + pattern + ")$").MatchString}
}

func oneOf(choices ...string) rule {
	return rule{text: strings.Join(choices, ", "), choices: choices}
}

func decimal(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

// parse returns value in its canonical spelling. Its error gives the fix, and never the value.
// Choices are compared by same, since a file may spell them in any case and a client may not.
func (k *key) parse(value string, same func(a, b string) bool) (string, error) {
	items := []string{strings.TrimSpace(value)}
	if k.kind == List {
		items = splitList(value)
	}
	for i, item := range items {
		item, ok := k.kind.parse(item)
		if ok {
			item, ok = k.allowed.apply(item, same)
		}
		if !ok {
			return "", fmt.Errorf("use %s", k.expectation())
		}
		items[i] = item
	}
	return strings.Join(items, ","), nil
}

func exactly(a, b string) bool { return a == b }

func (t Type) parse(value string) (string, bool) {
	switch t {
	case Boolean:
		value = strings.ToLower(value)
		return value, value == "true" || value == "false"
	case Short, Int, Long:
		n, err := strconv.ParseInt(value, 10, t.bits())
		return strconv.FormatInt(n, 10), err == nil
	case Double:
		n, err := strconv.ParseFloat(value, 64)
		if !strings.ContainsAny(value, ".eE") {
			value += ".0" // As Java prints it.
		}
		return value, err == nil && !math.IsNaN(n) && !math.IsInf(n, 0)
	case List:
		return value, value != ""
	}
	return value, true
}

func (r rule) apply(value string, same func(a, b string) bool) (string, bool) {
	if r.choices == nil {
		return value, r.accepts == nil || r.accepts(value)
	}
	i := slices.IndexFunc(r.choices, func(choice string) bool { return same(choice, value) })
	if i < 0 {
		return "", false
	}
	return r.choices[i], true
}

// expectation completes the sentence "Use ...".
func (k *key) expectation() string {
	var what string
	switch k.kind {
	case Boolean:
		return "true or false"
	case Short, Int, Long:
		what = fmt.Sprintf("a whole number of %d bits, with no unit or separator", k.kind.bits())
	case Double:
		what = "a number"
	case List:
		what = "a comma-separated list with no empty item"
	default:
		return "one of " + k.allowed.text
	}
	if k.allowed.text != "" {
		what += " (" + k.allowed.text + ")"
	}
	return what
}

func splitList(value string) []string {
	if strings.TrimSpace(value) == "" {
		return nil
	}
	items := strings.Split(value, ",")
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return items
}

// toNumber converts a value that has been through parse. No value counts as 0.
func toNumber(value string) int64 {
	n, _ := strconv.ParseInt(value, 10, 64)
	return n
}
