package ratelimitconf

import (
	"bytes"
	"fmt"
	"math"

	"go.yaml.in/yaml/v3"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/output"
)

type document struct {
	Service string     `yaml:"service"`
	Rules   []ruleText `yaml:"rules"`
}

type ruleText struct {
	Name       string      `yaml:"name"`
	Callers    []yaml.Node `yaml:"callers,flow,omitempty"`
	Procedures []yaml.Node `yaml:"procedures,flow,omitempty"`
	Per        schema.Per  `yaml:"per,omitempty"`
	Limit      string      `yaml:"limit"`
	Mode       schema.Mode `yaml:"mode,omitempty"`
}

// YAML returns a rule file that starts with the findings as comments.
func (r Result) YAML() ([]byte, error) {
	var text bytes.Buffer
	text.WriteString("# Imported from envoyproxy/ratelimit.\n")
	for _, f := range r.Findings {
		fmt.Fprintln(&text, "#", output.Text(f.String()))
	}
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	for _, set := range r.Services {
		doc := document{Service: set.Service}
		for _, rule := range set.Rules {
			doc.Rules = append(doc.Rules, ruleText{rule.Name, quoted(rule.Callers), quoted(rule.Procedures), rule.Per, rate(rule.Limit), rule.Mode})
		}
		if err := encoder.Encode(doc); err != nil {
			return nil, err
		}
	}
	err := encoder.Close()
	return text.Bytes(), err
}

// quoted is because a rule file takes a bare name with a space for a mistake.
func quoted(patterns schema.Patterns) (nodes []yaml.Node) {
	for _, p := range patterns {
		nodes = append(nodes, yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: string(p)})
	}
	return nodes
}

func rate(perSecond float64) string {
	if perSecond == math.Trunc(perSecond) {
		return fmt.Sprintf("%.0f/s", perSecond)
	}
	return fmt.Sprintf("%.0f/min", perSecond*secondsPerMinute)
}
