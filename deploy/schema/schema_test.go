package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	rules "github.com/grl/grl/schema"
)

func compile(t *testing.T, pointer string) *jsonschema.Schema {
	t.Helper()
	compiled, err := jsonschema.NewCompiler().Compile("rules.schema.json" + pointer)
	if err != nil {
		t.Fatal(err)
	}
	return compiled
}

// validate does as an editor does: each YAML document is checked as JSON.
func validate(s *jsonschema.Schema, text []byte) error {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var doc any
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		data, err := json.Marshal(doc)
		if err == nil {
			doc, err = jsonschema.UnmarshalJSON(bytes.NewReader(data))
		}
		if err = errors.Join(err, s.Validate(doc)); err != nil {
			return err
		}
	}
}

func TestTheSchemaAgreesWithTheParser(t *testing.T) {
	s := compile(t, "")
	agree := func(text string, valid bool) {
		t.Helper()
		_, parsed := rules.ParseRules("f.yaml", []byte(text))
		if checked := validate(s, []byte(text)); (parsed == nil) != valid || (checked == nil) != valid {
			t.Errorf("%.300s\nwant valid = %v\nparser: %v\nschema: %v", text, valid, parsed, checked)
		}
	}
	examples, err := filepath.Glob("../rules*/*.yaml")
	if err != nil || len(examples) < 2 {
		t.Fatalf("found the examples %v, %v", examples, err)
	}
	for _, path := range examples {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		agree(string(text), true)
	}

	rule := func(fields string) string { return "service: maps\nrules:\n- {name: r, " + fields + "}\n" }
	for _, fields := range []string{
		"limit: 0", "limit: 1.5", "limit: 60000/min", "limit: '1,000 per second'", "limit: 5, callers: eats",
		"limit: 5, callers: ['*'], procedures: ['/a/*', 404]", "limit: 5, mode: allow", "limit: 5, per: procedure, shed: fair",
		"limit: 5, where: us, enforce_in: [us/a]", "limit: 5, expires: 2031-03-01", "limit: 5, priority: {callers: a}",
		"schedule: {start: 2031-03-01 06:00, step: 1d12h, limits: [5, 0, 600/min]}",
		"limit: 5, per: [caller]", "limit: 5, except: {callers: a}", "limit: 5, except: [{callers: [a, b]}, {procedures: /healthz}]",
		"quota: 10/min", "quota: 0/s", "quota: '1,000 a day'", "quota: 5/15m", "quota: 5 per 90 seconds", "quota: 5/month, counts: requests",
		"quota: 5/h, per: address", "quota: 5/h, per: [header.X-Api-Key, query.user, remote_address, key.ip]",
		"quota: 5/h, match: {method: [POST, PUT], header.x-beta: true, query.v: 2}", "quota: 5/h, except: [{match: {address: 10.0.0.0/8}}]",
		"quota: 5/h, descriptor: [ip, x-user, ip], per: [ip, 'ip#2'], match: {x-user: '*a*b'}, except: {match: {ip: '*.1'}}, metadata: {a: [1]}",
		"quota: unlimited, descriptor: PATH",
	} {
		agree(rule(fields), true)
	}
	for _, fields := range []string{
		"scope: zonal", "limt: 5", "limit: 0.5", "limit: -1", "limit: 1e13", "limit: lots", "limit: 5/week", "limit: '1,5'", "limit: [5]",
		"limit: 5, burst: 9", "limit: 5, scope: globl", "limit: 5, mode: dry", "limit: 5, per: zone", "limit: 5, shed: most",
		"limit: 5, callers: []", "limit: 5, callers: ", "limit: 5, callers: ['']", "limit: 5, procedures: ['/a/*/b']",
		"limit: 5, callers: " + strings.Repeat("a", 129), "limit: 5, where: us.east", "limit: 5, expires: 01/02/2030",
		"limit: 5, per: caller, shed: fair", "limit: 5, per: caller, priority: [{callers: a}]", "limit: 5, mode: shadow, enforce_in: us",
		"limit: 5, priority: [{}]", "schedule: {start: 2031-03-01, limits: [5]}", "schedule: {start: 2031-03-01, step: 60, limits: [5]}",
		"schedule: {start: 2031-03-01, step: 1h, limits: []}", "limit: 100000/day", "limit: 7200/h",
		"limit: 5, except: [{}]", "limit: 5, except: [a]", "limit: 5, except: [{match: {method: GET}}]", "limit: 5, match: {method: GET}",
		"limit: 5, per: address", "limit: 5, per: [caller, procedure]", "limit: 5, counts: requests", "limit: 5, quota: 5/h",
		"quota: 10", "quota: 10/0s", "quota: 1.5/min", "quota: -1/min", "quota: 5/fortnight", "quota: 5/h, shed: fair", "quota: 5/h, priority: {callers: a}",
		"quota: 5/h, per: ip", "quota: 5/h, per: [x-api-key]", "quota: 5/h, per: [headers.a]", "quota: 5/h, per: [host, host]", "quota: 5/h, counts: bytes",
		"quota: 5/h, match: {method: []}", "quota: 5/h, match: {verb: GET}", "quota: 5/h, match: [method]", "quota: 5/h, match: {host: '*.example'}",
		"quota: unlimited", "quota: 5/h, metadata: {a: b}", "quota: 5/h, descriptor: []", "limit: 5, descriptor: a", "quota: 5/h, descriptor: a, metadata: b",
		"quota: 5/h, except: [{match: {host: ['*.example']}}]",
	} {
		agree(rule(fields), false)
	}
	for _, text := range []string{
		"service: maps", "rules: []", "service: maps\nrules:", "service: map*\nrules: []", "- service: maps",
		"service: maps\nrules: []\nowner: ana", "service: maps\nrules: [{limit: 5}]", "service: maps\nrules: [{name: né, limit: 5}]",
	} {
		agree(text, false)
	}
}

func TestTheSchemaHasEveryFieldOfARule(t *testing.T) {
	want := []string{"counts", "match", "descriptor", "replaces", "metadata"} // in Go, they are a Quota's
	for field := range reflect.TypeFor[rules.Rule]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		want = append(want, name)
	}
	slices.Sort(want)
	if got := slices.Sorted(maps.Keys(compile(t, "#/definitions/rule").Properties)); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
