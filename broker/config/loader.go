package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// loader gathers settings, and all that is wrong with them, so that one run shows the operator every line to mend.
type loader struct {
	settings
	written  []setting // As read: in order, unchecked, and without those that a later one replaced.
	problems []error
	warnings []string
}

var (
	// keyShape is what an unknown name must look like to be printed. Anything else may be a stray line of a secret.
	keyShape = regexp.MustCompile(`^[A-Za-z][\w-]*([._][\w-]+)+$`)
	// secretInside matches a value that has swallowed a secret, as a stray backslash makes it do.
	secretInside = regexp.MustCompile(`(?i)(password|passphrase|secret|jaas\.config|\.key)\s*[=:]`)
	// decorated matches a value with quotes or a trailing comment, both of which a properties file takes literally.
	decorated = regexp.MustCompile(`^["'].*["']$|\s#`)
	// listenerKey matches a key for one listener, and captures the key proper. A SASL mechanism may come between.
	listenerKey = regexp.MustCompile(`^listener\.name\.[^.]+\.(?:[^.]+\.(sasl\..+|connections\.max\.reauth\.ms)|(.+))$`)
)

// checkSettings moves the valid ones of written into settings.
func (l *loader) checkSettings() {
	for _, s := range l.written {
		d, known := brokerKeys.byName[s.name]
		if !known {
			l.checkUndeclared(s)
		} else if value, ok := l.check(d, s); ok {
			s.value = value
			l.settings[s.name] = s
		}
	}
	l.checkPlaceholders()
}

func (l *loader) check(d declared, s setting) (string, bool) {
	if d.status == honoured && decorated.MatchString(s.value) {
		l.reject(s, "quotes and comments count as part of a value; remove the quotes, and give a comment its own line")
		return "", false
	}
	value, err := d.parse(s.value, strings.EqualFold)
	if err != nil {
		l.reject(s, "%v", err)
		return "", false
	}
	if value != "" && value != d.fallback {
		switch d.status {
		case refused:
			l.reject(s, "%s", d.why)
		case warned:
			l.warn(s, "has no effect: %s", d.why)
		}
	}
	return value, true
}

// checkUndeclared handles a name that is not in the table: one with a prefix, or a mistake.
func (l *loader) checkUndeclared(s setting) {
	if d, ok := forListener(s.name); ok {
		if _, ok := l.check(d, s); ok && d.status == honoured {
			l.warn(s, "has no effect: %s applies to all listeners alike", d.name)
		}
		return
	}
	if l.isForPlugin(s.name) {
		return
	}
	switch inherited := topicSynonyms[s.name]; {
	case !keyShape.MatchString(s.name) && !brokerKeys.resembles(s.name) || s.value == "":
		l.warnings = append(l.warnings, s.origin+": ignored, as it sets no known key; to continue a value, end the line before with \\")
	case inherited != nil:
		l.warn(s, "is a topic's key and is ignored here; set %s to give topics a default", inherited[0])
	default:
		l.warn(s, "is not a known key and is ignored; the nearest is %s", brokerKeys.nearest(s.name))
	}
}

// forListener returns the key that a name of the form listener.name.X.key stands for.
func forListener(name string) (declared, bool) {
	match := listenerKey.FindStringSubmatch(name)
	if match == nil {
		return declared{}, false
	}
	d, ok := brokerKeys.byName[match[1]+match[2]]
	return d, ok
}

func (l *loader) isForPlugin(name string) bool {
	for _, prefix := range pluginPrefixes {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	// The plugins of tiered storage may be given prefixes of the operator's choosing.
	for _, s := range l.written {
		if strings.HasSuffix(s.name, ".manager.impl.prefix") && s.value != "" && strings.HasPrefix(name, s.value) {
			return true
		}
	}
	return false
}

// checkPlaceholders refuses to take literally a value that Kafka would have fetched from a provider.
func (l *loader) checkPlaceholders() {
	for _, provider := range l.list("config.providers") {
		for _, s := range l.written {
			if d, ok := brokerKeys.byName[s.name]; ok && d.status == honoured && strings.Contains(s.value, "${"+provider+":") {
				l.reject(s, "config providers are not supported; write the value out, or pass it with --override")
			}
		}
	}
}

// reject records why a setting stops start-up.
func (l *loader) reject(s setting, format string, args ...any) {
	if brokerKeys.byName[s.name].isSecret() || secretInside.MatchString(s.value) {
		l.fail(s.origin, s.name+"=[hidden]: "+fmt.Sprintf(format, args...))
		return
	}
	l.fail(s.origin, s.name+"="+s.value+": "+fmt.Sprintf(format, args...))
}

func (d declared) isSecret() bool { return d.key != nil && d.kind == Password }

func (l *loader) fail(origin, problem string) {
	l.problems = append(l.problems, errors.New(origin+": "+problem))
}

// warn records a remark on a setting. It leaves out the value, which for an unknown key may be a secret.
func (l *loader) warn(s setting, format string, args ...any) {
	l.warnings = append(l.warnings, s.origin+": "+s.name+" "+fmt.Sprintf(format, args...))
}

// at returns a key's setting to complain about, even if it is only the default.
func (l *loader) at(name string) setting {
	if s, ok := l.settings[name]; ok {
		return s
	}
	return setting{name: name, value: l.text(name), origin: "default"}
}
