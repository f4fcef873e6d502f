package config

import (
	_ "embed"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

var rewrite = flag.Bool("rewrite", false, "write docs/configuration.md anew")

//go:embed testdata/introduction.md
var introduction string

func reference() string {
	var page strings.Builder
	fmt.Fprintf(&page, introduction, code(pluginPrefixes...))

	chapter := func(title string, table []section, ofTopics bool, statuses ...status) {
		fmt.Fprintf(&page, "\n## %s\n", title)
		for _, s := range table {
			if slices.Contains(statuses, s.status) {
				writeSection(&page, s, ofTopics)
			}
		}
	}
	chapter("Keys that are honoured", brokerTable, false, honoured)
	chapter("Keys of a topic", topicTable, true, honoured, ignored)
	chapter("Keys that are refused", brokerTable, false, refused)
	chapter("Keys that are ignored", brokerTable, false, warned, ignored)
	return page.String()
}

func writeSection(page *strings.Builder, s section, ofTopics bool) {
	fmt.Fprintf(page, "\n### %s\n\n", s.title)
	if s.status != honoured {
		verdicts := map[status]string{ignored: "Ignored", warned: "Ignored, with a warning", refused: "Refused unless at the default"}
		fmt.Fprintf(page, "%s: %s.\n\n", verdicts[s.status], s.why)
	}
	row := func(name, kind, fallback, values, inherited, live, about string) {
		cells := []string{name, kind, fallback, values}
		if ofTopics {
			cells = append(cells, inherited)
		} else if s.status == honoured {
			cells = append(cells, live)
		}
		if s.status == honoured {
			cells = append(cells, about)
		}
		fmt.Fprintf(page, "| %s |\n", strings.Join(cells, " | "))
	}
	row("Key", "Type", "Default", "Values", "Default from (the first that is set)", "Changes while running", "Meaning")
	row("---", "---", "---", "---", "---", "---", "---")
	live := map[reach]string{wholeCluster: "Cluster", anyNode: "Cluster or node"}
	for _, k := range s.keys {
		row(code(k.name), k.kind.String(), code(k.fallback), k.allowed.text, code(topicSynonyms[k.name]...), live[reaches[k.name]], k.about)
	}
}

func code(words ...string) string {
	if len(words) == 0 || words[0] == "" || words[0] == null {
		return ""
	}
	return "`" + strings.Join(words, "`, `") + "`"
}

func TestReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/configuration.md"
	if *rewrite {
		if err := os.WriteFile(path, []byte(reference()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if page, err := os.ReadFile(path); err != nil || string(page) != reference() {
		t.Fatalf("%s does not match the table; run go test ./broker/config -rewrite", path)
	}
}
