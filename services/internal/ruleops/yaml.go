package ruleops

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/output"
)

// A FileService is one document of a rule file.
type FileService struct {
	Service string     `json:"service"`
	Rules   []FileRule `json:"rules"`
}

// A FileRule is written with its Reason as a comment above it.
type FileRule struct {
	schema.Rule
	Reason string `json:"reason"`
}

// YAML returns a rule file that starts with these comments. It fails rather than
// return one that the loader would refuse, such as for its size.
func YAML(comments []string, services ...FileService) ([]byte, error) {
	var file bytes.Buffer
	for _, text := range comments {
		fmt.Fprintln(&file, comment(text))
	}
	encoder := yaml.NewEncoder(&file)
	encoder.SetIndent(2)
	for _, s := range services {
		rules := &yaml.Node{Kind: yaml.SequenceNode}
		for _, r := range s.Rules {
			node := ruleNode(&r.Rule)
			if r.Reason != "" {
				node.HeadComment = comment(r.Reason)
			}
			rules.Content = append(rules.Content, node)
		}
		if err := encoder.Encode(mapping(yamlField{"service", quoted(s.Service)}, yamlField{"rules", rules})); err != nil {
			return nil, err
		}
	}
	if err := encoder.Close(); err != nil {
		return nil, err
	}
	if _, err := schema.ParseRules("output", file.Bytes()); err != nil {
		return nil, fmt.Errorf("the rule file would not load: %w", err)
	}
	return file.Bytes(), nil
}

// comment escapes text, in which a line break from a caller's name would end it.
func comment(text string) string { return "# " + output.Text(text) }

func ruleNode(r *schema.Rule) *yaml.Node {
	limit, per := rate(r.Limit), word(r.Per)
	var quota, match, counts, descriptor, replaces, metadata *yaml.Node
	if q := r.Quota; q != nil {
		limit, per = nil, list(q.Per, quoted)
		quota, match = word(q.String()), conditions(q.Match)
		descriptor, replaces, metadata = list(q.Descriptor, quoted), list(q.Replaces, quoted), fromJSON(q.Metadata)
		if q.Counts == schema.CountsRequests {
			counts = word(q.Counts)
		}
	}
	return mapping(
		yamlField{"name", quoted(r.Name)},
		yamlField{"callers", list(r.Callers, quoted)},
		yamlField{"procedures", list(r.Procedures, quoted)},
		yamlField{"descriptor", descriptor},
		yamlField{"match", match},
		yamlField{"except", list(r.Except, exception)},
		yamlField{"limit", limit},
		yamlField{"quota", quota},
		yamlField{"counts", counts},
		yamlField{"replaces", replaces},
		yamlField{"metadata", metadata},
		yamlField{"schedule", schedule(r.Schedule)},
		yamlField{"scope", word(r.Scope)},
		yamlField{"mode", word(r.Mode)},
		yamlField{"per", per},
		yamlField{"where", list(r.Where, quoted)},
		yamlField{"enforce_in", list(r.EnforceIn, quoted)},
		yamlField{"expires", moment(r.Expires)},
		yamlField{"shed", word(r.Shed)},
		yamlField{"priority", list(r.Priority, tier)},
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
	return mapping(yamlField{"start", moment(s.Start)}, yamlField{"step", word(step)}, yamlField{"limits", list(s.Limits, rate)})
}

func tier(t schema.Tier) *yaml.Node {
	return mapping(yamlField{"callers", list(t.Callers, quoted)}, yamlField{"procedures", list(t.Procedures, quoted)})
}

func exception(e schema.Exception) *yaml.Node {
	return mapping(yamlField{"callers", list(e.Callers, quoted)}, yamlField{"procedures", list(e.Procedures, quoted)}, yamlField{"match", conditions(e.Match)})
}

func conditions(c schema.Conditions) *yaml.Node {
	if len(c) == 0 {
		return nil
	}
	node := &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle}
	for _, a := range c.Attributes() {
		node.Content = append(node.Content, quoted(a), list(c[a], quoted))
	}
	return node
}

// fromJSON keeps the text as it is, since JSON is YAML.
func fromJSON(text []byte) *yaml.Node {
	var document yaml.Node
	if yaml.Unmarshal(text, &document) != nil || len(document.Content) == 0 {
		return nil
	}
	return document.Content[0]
}

// A yamlField with no value is left out.
type yamlField struct {
	key   string
	value *yaml.Node
}

func mapping(fields ...yamlField) *yaml.Node {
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
	_, fraction, _ := strings.Cut(text, ".")
	switch perMinute := math.Round(60 * limit); {
	case len(fraction) > 3 && perMinute/60 == limit:
		return word(fmt.Sprintf("%.0f/min", perMinute))
	case len(fraction) == 3:
		text += "0" // The loader refuses 1.125, which in much of the world is over a thousand.
	}
	return word(text + "/s")
}
