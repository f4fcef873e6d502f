package config

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestTableIsSound(t *testing.T) {
	for _, keys := range []index{brokerKeys, topicKeys} {
		for i, d := range keys.sorted {
			if i > 0 && keys.sorted[i-1].name == d.name {
				t.Errorf("%s is declared twice", d.name)
			}
			if d.status == honoured && d.about == "" || d.status != honoured && d.why == "" {
				t.Errorf("%s has no description", d.name)
			}
			if d.fallback == null {
				continue
			}
			if value, err := d.parse(d.fallback, exactly); err != nil || value != d.fallback {
				t.Errorf("the default of %s, %q, reads as %q: %v", d.name, d.fallback, value, err)
			}
		}
	}
}

// A topic's default is declared for the topic key and again for the broker keys behind it.
func TestTopicKeysAgreeWithTheirSynonyms(t *testing.T) {
	for name, synonyms := range topicSynonyms {
		topic, weakest := topicKeys.must(name), brokerKeys.must(synonyms[len(synonyms)-1])
		c, _ := load(t, weakest.name+"="+weakest.fallback)
		if got := c.topicValue(topic, nil); got != topic.fallback {
			t.Errorf("%s defaults to %s, but to %s by way of %s", name, topic.fallback, got, weakest.name)
		}
		for _, synonym := range synonyms {
			if brokerKeys.must(synonym).status != topic.status {
				t.Errorf("only one of %s and %s is honoured", name, synonym)
			}
		}
	}
}

// Messages all over the module tell the operator which key to set.
func TestKeysNamedInMessagesExist(t *testing.T) {
	name := regexp.MustCompile(`\bpenstock(\.[a-z]+)+`)
	files := map[string]bool{"penstock.lock": true, "penstock.identity": true}
	check := func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			if literal, ok := node.(*ast.BasicLit); ok {
				for _, key := range name.FindAllString(literal.Value, -1) {
					if _, known := brokerKeys.byName[key]; !known && !files[key] {
						t.Errorf("%s names %s; the nearest key is %s", path, key, brokerKeys.nearest(key))
					}
				}
			}
		}
		return nil
	}
	for _, folder := range []string{"cmd", "broker", "replication", "net", "engine"} {
		if err := filepath.WalkDir(filepath.Join("..", "..", folder), check); err != nil {
			t.Fatal(err)
		}
	}
}
