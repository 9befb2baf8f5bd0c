package ratelimitconf

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/grl/grl/schema/yamlfile"
)

// This file finds the configs in the files that people keep them in.

var (
	// A config has these words as keys, in YAML or in JSON, even as the text of a value.
	domainKey      = regexp.MustCompile(`domain\\?["']?\s*:`)
	descriptorsKey = regexp.MustCompile(`descriptors\\?["']?\s*:`)
	limitKey       = regexp.MustCompile(`\brate_limit\\?["']?\s*:`)
	encoded        = regexp.MustCompile(`binaryData|kind["']?\s*:\s*["']?Secret`)

	placeholder = regexp.MustCompile(`\{\{.*\}\}|\{%.*%\}|\$\{\w[^}]*\}|<%.*%>`)
	comment     = regexp.MustCompile(`(?m)(^|\s)#.*$`)
)

// otherProducts are told by what their files must hold.
var otherProducts = []struct {
	sign *regexp.Regexp
	what string
}{
	{regexp.MustCompile(`kind:\s*"?BackendTrafficPolicy`), "a policy of Envoy Gateway, which makes that config from it"},
	{regexp.MustCompile(`kind:\s*"?RateLimitPolicy`), "a policy of Kuadrant"},
	{regexp.MustCompile(`kind:\s*"?RateLimitConfig|requestsPerUnit`), "a resource of Gloo or another operator"},
	{regexp.MustCompile(`kind:\s*"?RateLimit\b`), "a resource of Emissary"},
	{regexp.MustCompile(`max_value\s*:`), "the limits of Limitador"},
	{regexp.MustCompile(`kind:\s*"?EnvoyFilter|static_resources|typed_config`), "Envoy's own config, which needs no change"},
	{regexp.MustCompile(`(?m)^"?service"?\s*:[\s\S]*^"?rules"?\s*:`), "a rule file of GRL already"},
}

// load reads a file, or every file in a folder whatever its ending, as that service does.
func load(path string) (*config, error) {
	c := &config{domains: map[string]*entry{}}
	var errs, without []error
	err := yamlfile.EachFile(path, func(file string, data []byte) {
		f := source{config: c, reader: new(yamlfile.Reader)}
		meant := file == path || domainKey.Match(data) || descriptorsKey.Match(data)
		if meant || encoded.Match(data) {
			f.reader.Parse(file, data, f.document)
		}
		switch err := f.reader.Err(); {
		case err != nil && (meant || f.found > 0 || templateLine(data) == 0) || f.found == 0 && descriptorsKey.Match(data) && templateLine(data) > 0:
			errs = append(errs, blameTemplate(file, data, err))
		case f.found == 0:
			without = append(without, noConfig(file, data))
			c.notes = append(c.notes, Finding{Kind: Note, At: file, Reason: "it holds no config, and was skipped"})
		}
	})
	without = append(c.reportStrays(), without...)
	switch err = errors.Join(append(errs, err)...); {
	case err != nil || len(c.domains) > 0:
		return c, err
	case len(without) == 0:
		return nil, errors.New(path + ": the folder has no files")
	}
	return nil, errors.Join(without[:min(len(without), 10)]...)
}

// templateLine returns the first line with a placeholder, or 0.
func templateLine(data []byte) int {
	data = comment.ReplaceAll(data, []byte("$1"))
	if at := placeholder.FindIndex(data); at != nil {
		return 1 + bytes.Count(data[:at[0]], []byte("\n"))
	}
	return 0
}

var errTemplate = errors.New("this is a template that has not been rendered; import the output of helm template, kustomize build, envsubst or the like")

// blameTemplate explains the problems of a file that has placeholders.
func blameTemplate(file string, data []byte, err error) error {
	if line := templateLine(data); line > 0 && (err == nil || !strings.Contains(err.Error(), errTemplate.Error())) {
		return errors.Join(fmt.Errorf("%s:%d: %w", file, line, errTemplate), err)
	}
	return err
}

func noConfig(file string, data []byte) error {
	const none = "%s: it holds no config of envoyproxy/ratelimit, which is a domain with its descriptors"
	for _, p := range otherProducts {
		if p.sign.Match(data) {
			return fmt.Errorf(none+"; it looks like %s", file, p.what)
		}
	}
	if line := templateLine(data); line > 0 {
		return fmt.Errorf("%s:%d: %w", file, line, errTemplate)
	}
	return fmt.Errorf(none, file)
}

// A source is one file, or one that is kept as text in another.
type source struct {
	*config
	reader *yamlfile.Reader
	found  int
	// plain means that a whole document of it has been read as a config.
	plain bool
	depth int // of text in text
}

func (s *source) document(doc yamlfile.Node) {
	keys := keysOf(doc)
	// With other keys around them, the two words may be another product's.
	own := func(key string) bool {
		return strings.EqualFold(key, "domain") || strings.EqualFold(key, "descriptors")
	}
	alone := len(keys) > 0 && !slices.ContainsFunc(keys, func(key string) bool { return !own(key) })
	switch {
	case !alone && !isConfig(doc):
		s.search(doc)
	case s.plain:
		s.notes = append(s.notes, Finding{Kind: Note, At: doc.Position(),
			Reason: "it never applied, since that service reads only a file's first document; to import it, give it a file of its own"})
	default:
		s.plain = true
		s.found++
		s.readDomain(doc)
	}
}

func keysOf(n yamlfile.Node) (keys []string) {
	for key := range n.Children() {
		keys = append(keys, key)
	}
	return keys
}

// isConfig tells one from Envoy's own config, whose descriptors have entries.
func isConfig(n yamlfile.Node) bool {
	if !slices.Contains(keysOf(n), "domain") {
		return false
	}
	for key, list := range n.Children() {
		if key != "descriptors" {
			continue
		}
		for _, item := range list.Children() {
			if slices.Contains(keysOf(item), "entries") {
				return false
			}
		}
		return true
	}
	return false
}

// search looks through manifests, lists of them and a chart's values.
func (s *source) search(n yamlfile.Node) {
	const deepest = 3
	if isConfig(n) {
		s.found++
		s.readDomain(n)
		return
	}
	if text, ok := n.Verbatim(); ok && s.depth < deepest && mayHoldConfig(text) {
		inner := source{config: s.config, reader: s.reader, depth: s.depth + 1}
		n.ParseText(inner.document)
		s.found += inner.found
	}
	for key, child := range n.Children() {
		switch keys := keysOf(child); {
		case key == "annotations": // kubectl keeps a copy of the whole manifest there
		case key == "binaryData" || key == "data" && isSecret(n):
			s.searchEncoded(child)
		case key == "" && slices.Contains(keys, "key") && (slices.Contains(keys, "rate_limit") || slices.Contains(keys, "descriptors")):
			s.strays = append(s.strays, child.Position())
			return
		default:
			s.search(child)
		}
	}
}

// mayHoldConfig also takes a text in which one of the two keys is missing or misspelt.
func mayHoldConfig(text string) bool {
	domain, descriptors := domainKey.MatchString(text), descriptorsKey.MatchString(text)
	return domain && descriptors || (domain || descriptors) && limitKey.MatchString(text)
}

func isSecret(manifest yamlfile.Node) bool {
	for key, value := range manifest.Children() {
		if kind, _ := value.Verbatim(); key == "kind" {
			return kind == "Secret"
		}
	}
	return false
}

// searchEncoded looks through files that a manifest keeps in base64.
func (s *source) searchEncoded(files yamlfile.Node) {
	for _, file := range files.Children() {
		text, _ := file.Verbatim()
		if data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), "")); err == nil {
			s.search(file.WithText(string(data)))
		} else if mayHoldConfig(text) {
			s.search(file)
		} else {
			s.notes = append(s.notes, Finding{Kind: Note, At: file.Position(), Reason: "it is not base64, and was skipped"})
		}
	}
}

// reportStrays passes over the descriptors that a config took in through an alias.
func (c *config) reportStrays() (errs []error) {
	const reason = "these descriptors are in no config, which needs the keys domain and descriptors side by side"
	seen := map[string]bool{}
	for _, e := range c.entries {
		seen[e.at] = true
	}
	for _, at := range c.strays {
		if !seen[at] {
			seen[at] = true
			c.notes = append(c.notes, Finding{Kind: LeftOut, At: at, Reason: reason})
			errs = append(errs, errors.New(at+": "+reason))
		}
	}
	return errs
}
