// Package export writes rules as the files that schema.LoadRules reads.
package export

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/output"
)

// A Service is one document of a file.
type Service struct {
	Service string `json:"service"`
	Rules   []Rule `json:"rules"`
}

// A Rule is written with its Reason as a comment above it.
type Rule struct {
	schema.Rule
	Reason string `json:"reason"`
}

// YAML returns one rule file. It fails rather than return one that the loader
// would refuse, such as for its size; the error calls the file name.
func YAML(name string, services ...Service) ([]byte, error) {
	var file bytes.Buffer
	encoder := yaml.NewEncoder(&file)
	encoder.SetIndent(2)
	for _, s := range services {
		rules := &yaml.Node{Kind: yaml.SequenceNode}
		for _, r := range s.Rules {
			node := ruleNode(&r.Rule)
			if r.Reason != "" {
				// A line break in a caller's name would end the comment.
				node.HeadComment = "# " + output.Text(r.Reason)
			}
			rules.Content = append(rules.Content, node)
		}
		if err := encoder.Encode(mapping(field{"service", quoted(s.Service)}, field{"rules", rules})); err != nil {
			return nil, err
		}
	}
	if err := encoder.Close(); err != nil {
		return nil, err
	}
	if _, err := schema.ParseRules(name, file.Bytes()); err != nil {
		return nil, fmt.Errorf("the export would not load: %w", err)
	}
	return file.Bytes(), nil
}

func ruleNode(r *schema.Rule) *yaml.Node {
	return mapping(
		field{"name", quoted(r.Name)},
		field{"callers", list(r.Callers, quoted)},
		field{"procedures", list(r.Procedures, quoted)},
		field{"limit", rate(r.Limit)},
		field{"schedule", schedule(r.Schedule)},
		field{"scope", word(r.Scope)},
		field{"mode", word(r.Mode)},
		field{"per", word(r.Per)},
		field{"where", list(r.Where, quoted)},
		field{"enforce_in", list(r.EnforceIn, quoted)},
		field{"expires", moment(r.Expires)},
		field{"shed", word(r.Shed)},
		field{"priority", list(r.Priority, tier)},
	)
}

func schedule(s *schema.Schedule) *yaml.Node {
	if s == nil {
		return nil
	}
	step := fmt.Sprintf("%ds", s.StepSeconds)
	if s.StepSeconds%3600 == 0 {
		step = fmt.Sprintf("%dh", s.StepSeconds/3600)
	}
	return mapping(field{"start", moment(s.Start)}, field{"step", word(step)}, field{"limits", list(s.Limits, rate)})
}

func tier(t schema.Tier) *yaml.Node {
	return mapping(field{"callers", list(t.Callers, quoted)}, field{"procedures", list(t.Procedures, quoted)})
}

// A field with no value is left out.
type field struct {
	key   string
	value *yaml.Node
}

func mapping(fields ...field) *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode}
	for _, f := range fields {
		if f.value != nil {
			node.Content = append(node.Content, word(f.key), f.value)
		}
	}
	return node
}

func list[T any](items []T, each func(T) *yaml.Node) *yaml.Node {
	if len(items) == 0 {
		return nil
	}
	node := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
	for _, item := range items {
		node.Content = append(node.Content, each(item))
	}
	return node
}

// quoted is for names, which come from requests.
func quoted[T ~string](name T) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: string(name)}
}

func word[T ~string](w T) *yaml.Node {
	if w == "" {
		return nil
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: string(w)}
}

func moment(t time.Time) *yaml.Node {
	if t.IsZero() {
		return nil
	}
	return word(t.UTC().Format(time.RFC3339Nano))
}

func rate(limit float64) *yaml.Node {
	text := strconv.FormatFloat(limit, 'f', -1, 64)
	// The loader refuses 1.125, which in much of the world is over a thousand.
	if _, fraction, _ := strings.Cut(text, "."); len(fraction) == 3 {
		text += "0"
	}
	return word(text)
}
