package yamlfile

import (
	"encoding/json"
	"iter"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// These read the formats of other programs, whose rules are not ours to tighten.

// Verbatim returns a single value with any spaces around it, and reports nothing.
func (n Node) Verbatim() (string, bool) {
	if !n.Present() || n.yaml.Kind != yaml.ScalarNode || n.blank() {
		return "", false
	}
	return n.yaml.Value, true
}

// Children yields the keys and values of a mapping, or the items of a list with no
// key. It yields nothing for any other value, and reports nothing.
func (n Node) Children() iter.Seq2[string, Node] {
	return func(yield func(string, Node) bool) {
		for i := 0; n.Present() && i < len(n.yaml.Content); i++ {
			key := ""
			if n.yaml.Kind == yaml.MappingNode {
				key, i = n.yaml.Content[i].Value, i+1
			}
			if !yield(key, n.child("", n.yaml.Content[i])) {
				return
			}
		}
	}
}

// Keeping returns a mapping with only the keys that keep accepts and, of a key that is
// given twice, only the last value.
func (n Node) Keeping(keep func(key string) bool) Node {
	if !n.Present() || n.yaml.Kind != yaml.MappingNode {
		return n
	}
	last := map[string]*yaml.Node{}
	for pair := range slices.Chunk(n.yaml.Content, 2) {
		last[pair[0].Value] = pair[0]
	}
	kept := *n.yaml
	kept.Content = nil
	for pair := range slices.Chunk(n.yaml.Content, 2) {
		if key := pair[0].Value; key == "<<" || last[key] == pair[0] && keep(key) {
			kept.Content = append(kept.Content, pair...)
		}
	}
	n.yaml = &kept
	return n
}

// ParseText is Reader.Parse for a file that is kept as the text of a value, as in a
// Kubernetes ConfigMap. Under key: | its lines keep their numbers.
func (n Node) ParseText(document func(Node)) {
	if text, ok := n.Verbatim(); ok {
		above := n.yaml.Line - 1
		if n.yaml.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
			above++
		}
		n.reader.Parse(n.file, []byte(strings.Repeat("\n", above)+text), document)
	}
}

// WithText returns a value in the same place that has another text, such as its own decoded.
func (n Node) WithText(text string) Node {
	if n.Present() {
		n.yaml = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text, Line: n.yaml.Line, Column: n.yaml.Column}
	}
	return n
}

// JSON returns a value of any shape.
func (n Node) JSON() (json.RawMessage, bool) {
	if !n.Present() {
		return nil, false
	}
	var value any
	if !n.Check(n.yaml.Decode(&value)) {
		return nil, false
	}
	data, err := json.Marshal(value)
	if err != nil {
		n.Problemf("want what JSON can hold: text for keys, and finite numbers")
	}
	return data, err == nil
}
