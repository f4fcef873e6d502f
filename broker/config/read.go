package config

import (
	"fmt"
	"iter"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/magiconair/properties"
)

const overrideOrigin = "--override"

// readFile hands the library one logical line at a time, since it reports neither line numbers nor duplicates.
func (l *loader) readFile(path string) {
	data, err := os.ReadFile(path)
	if err != nil {
		l.problems = append(l.problems, fmt.Errorf("cannot read the configuration: %w", err))
		return
	}
	parser := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	for number, line := range logicalLines(string(data)) {
		origin := fmt.Sprintf("%s:%d", path, number)
		if !isText(line) {
			l.fail(origin, "this is not UTF-8 text; save the file as UTF-8")
			return
		}
		parsed, err := parser.LoadBytes([]byte(line))
		if err != nil { // It may quote the line, and the line may be a secret.
			l.fail(origin, `cannot be read; write key=value, with \\ for a backslash`)
			continue
		}
		for name, value := range parsed.Map() {
			l.add(setting{name: name, value: value, origin: origin})
		}
	}
	if len(l.written) == 0 {
		l.warnings = append(l.warnings, path+" sets no key; check that it is the right file")
	}
}

// logicalLines yields the lines that are neither blank nor comments, continuations joined, each with its first line's number.
func logicalLines(text string) iter.Seq2[int, string] {
	text = strings.NewReplacer("\ufeff", "", "\r\n", "\n", "\r", "\n").Replace(text)
	return func(yield func(int, string) bool) {
		lines := strings.Split(text, "\n")
		for i := 0; i < len(lines); i++ {
			number, line := i+1, trimIndent(lines[i])
			if line == "" || line[0] == '#' || line[0] == '!' {
				continue
			}
			for continues(line) {
				line = line[:len(line)-1]
				if i++; i < len(lines) {
					line += trimIndent(lines[i])
				}
			}
			if !yield(number, line) {
				return
			}
		}
	}
}

func trimIndent(line string) string { return strings.TrimLeft(line, " \t\f\u00a0") }

// continues reports whether a line ends in a backslash that is not itself escaped.
func continues(line string) bool { return (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1 }

func isText(s string) bool { return utf8.ValidString(s) && !strings.Contains(s, null) }

func (l *loader) readOverrides(overrides []string) {
	for i, override := range overrides {
		name, value, ok := strings.Cut(override, "=")
		if !ok || strings.TrimSpace(name) == "" {
			l.fail(overrideOrigin, fmt.Sprintf("number %d is not of the form key=value", i+1))
			continue
		}
		l.add(setting{name: name, value: value, origin: overrideOrigin})
	}
}

// add records a setting in place of any earlier one. Replacing is what overrides are for; in a file it is a slip.
func (l *loader) add(s setting) {
	s.name, s.value = strings.TrimSpace(s.name), strings.TrimSpace(s.value)
	if !isText(s.value) {
		l.fail(s.origin, "the value is not UTF-8 text; retype it")
		return
	}
	if i := slices.IndexFunc(l.written, func(old setting) bool { return old.name == s.name }); i >= 0 {
		if _, known := brokerKeys.byName[s.name]; known && s.origin != overrideOrigin {
			l.warn(s, "is also set at %s; the later line wins", l.written[i].origin)
		}
		l.written = slices.Delete(l.written, i, i+1)
	}
	l.written = append(l.written, s)
}
