package trace

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/satyrius/gonx"
	"golang.org/x/net/http/httpguts"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/spell"
	"github.com/grl/grl/schema/units"
)

const maxLineBytes = 1 << 20

// A format matches the start of a line, so each comes before those that it extends.
var knownFormats = sync.OnceValue(func() (parsers []gonx.StringParser) {
	const (
		common   = `$remote_addr $ident $remote_user [$time_local] "$request" $status $bytes`
		combined = common + ` "$http_referer" "$http_user_agent"`
		envoy    = `[$time_iso8601] "$request" $status $flags `
		sizes    = `$received $sent $duration $upstream_time "$http_x_forwarded_for" "$http_user_agent" "$request_id" "$host"`
	)
	for _, format := range []string{
		combined + ` "$http_x_forwarded_for"`, // nginx's packages
		combined,
		common,
		`$host ` + combined, // Apache's vhost_combined
		envoy + sizes,
		envoy + `$details $termination "$failure" ` + sizes + ` "$upstream" $cluster $upstream_local $local $remote_addr`, // Istio
	} {
		parsers = append(parsers, gonx.NewParser(format))
	}
	return parsers
})

var (
	joinedFields = regexp.MustCompile(`\w\$`)
	// gonx ends a field at any quote, so Apache's escapes are spelt as nginx's.
	apacheEscapes = strings.NewReplacer(`\\`, `\x5C`, `\"`, `\x22`)
	byteEscape    = regexp.MustCompile(`\\x[0-9A-Fa-f]{2}`)
)

// logFormats returns the formats to try on each line, the likeliest first, or none if this is no log.
func (f *File) logFormats(head []byte) ([]gonx.StringParser, error) {
	formats := knownFormats()
	if own := f.opts.LineFormat; joinedFields.MatchString(own) || !utf8.ValidString(own) {
		return nil, fmt.Errorf("--line-format %.100q: want a space, a quote or another mark before each $field", own)
	} else if own != "" {
		format := newOwnFormat(own)
		formats = []gonx.StringParser{format}
		if doubt := format.doubt(); doubt != "" && len(f.logs) == 0 {
			f.Warnings = append(f.Warnings, doubt)
		}
	}
	var nearest error
	for line := range bytes.Lines(head) {
		text := string(bytes.TrimSpace(line))
		for i, format := range formats {
			if !strings.Contains(text, `"`) && f.opts.LineFormat == "" {
				break // spares a table the trial
			}
			fields, err := parseFields(formats[i:i+1], text)
			if errors.Is(err, errNoFormat) {
				continue
			} else if err == nil {
				_, err = new(logReader).record(fields)
			}
			if err == nil {
				return append([]gonx.StringParser{format}, slices.Delete(slices.Clone(formats), i, i+1)...), nil
			}
			nearest = cmp.Or(nearest, err)
		}
	}
	if f.opts.LineFormat != "" {
		return nil, f.problem(0, "no line at its start fits --line-format, which needs a time and a request: %v", cmp.Or(nearest, errNoFormat))
	}
	return nil, nil
}

// logFields go by nginx's names for them.
type logFields gonx.Fields

func parseFields(formats []gonx.StringParser, line string) (logFields, error) {
	if strings.Contains(line, `\`) {
		line = apacheEscapes.Replace(line)
	}
	for _, format := range formats {
		if entry, err := format.ParseString(line); err == nil {
			return logFields(entry.Fields()), nil
		} else if _, shifted := errors.AsType[shiftedError](err); shifted {
			return nil, err
		}
	}
	return nil, errNoFormat
}

// get returns the first of the fields that has a value.
func (fields logFields) get(names ...string) string {
	for _, name := range names {
		if value := fields[name]; strings.Contains(value, `\x`) {
			return byteEscape.ReplaceAllStringFunc(value, func(escape string) string {
				b, _ := strconv.ParseUint(escape[2:], 16, 8)
				return string([]byte{byte(b)})
			})
		} else if value != "" && value != "-" && value != `""` {
			return value
		}
	}
	return ""
}

// A logExtent is what one log covered.
type logExtent struct {
	name        string
	first, last time.Time
	sum         uint64
}

// IsSilent reports whether a second with no record, between two that have one, had no
// traffic. Between the end of one log and the start of the next, nothing is known.
func (f *File) IsSilent(t time.Time) bool {
	if !f.joined {
		return f.Kind.OmitsSilence()
	}
	return slices.ContainsFunc(f.logs, func(l logExtent) bool { return !t.Before(l.first) && !t.After(l.last) })
}

func (f *File) scanLog(text *bufio.Reader, formats []gonx.StringParser) error {
	f.Interval = time.Second
	var log logReader
	var columns [3]string
	requests, named := 0, false
	extent, sum := logExtent{name: f.name}, fnv.New64a()
	err := f.eachLine(io.TeeReader(text, sum), maxLineBytes, func(number int, line []byte) (err error) {
		fields, err := parseFields(formats, string(line))
		var r Record
		if err == nil {
			r, err = log.record(fields)
		}
		if err != nil {
			if f.joined {
				err = fmt.Errorf("in %s, %w", f.name, err)
			}
			f.skip(Skip{Line: number, Cause: fmt.Sprintf("%v: %.60q", err, line)})
			return nil
		}
		if requests++; requests == 1 {
			if columns, err = f.nameFields(fields); err != nil {
				return f.problem(number, "%v", err)
			}
		}
		if requests == 1 || r.Time.Before(extent.first) {
			extent.first = r.Time
		}
		if r.Time.After(extent.last) {
			extent.last = r.Time
		}
		r.Line, r.Caller = number, fields.get("http_rpc_caller", "remote_user")
		if f.opts.Procedure != nil {
			r.Procedure = f.opts.Procedure(r.Request.Method, r.Request.Target)
		}
		for i, name := range partsOf(&r.Bucket) {
			if columns[i] != "" {
				*name = fields.name(columns[i])
			}
		}
		r.Bucket, named = cleaned(r.Bucket), named || r.Caller != ""
		return f.add(r)
	})
	if err != nil {
		return err
	}
	extent.sum = sum.Sum64()
	if i := slices.IndexFunc(f.logs, func(l logExtent) bool { return l.sum == extent.sum }); i >= 0 {
		return f.problem(0, "it has the same lines as %s, and would count them twice; give only one of the two", f.logs[i].name)
	}
	f.logs = append(f.logs, extent)
	const unnamed = "no line of a log names its caller, so all are unknown; --caller-column can name a field, such as remote_addr or http_user_agent"
	if !named && f.opts.Names.Caller == "" && !slices.Contains(f.Notes, unnamed) {
		f.Notes = append(f.Notes, unnamed)
	}
	return nil
}

// nameFields finds the fields that the options name, with or without their $ and http_.
func (f *File) nameFields(fields logFields) (found [3]string, _ error) {
	for i, given := range partsOf(&f.opts.Columns) {
		if *given == "" {
			continue
		}
		name := strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(*given, "$")), "-", "_")
		for _, name := range []string{"http_" + name, name} {
			if _, ok := fields[name]; ok {
				found[i] = name
			}
		}
		if found[i] == "" {
			return found, fmt.Errorf("--%s-column %.60q: the log's fields are %s", f.names[i].part, *given, strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		}
	}
	return found, nil
}

// name keeps a credential out of names, as a proxy does.
func (fields logFields) name(field string) string {
	value := fields.get(field)
	if header, ok := headerOf(field); ok && value != "" && schema.IsCredential(header) {
		return schema.Digest(spell.Header(header, value))
	}
	return value
}

func headerOf(field string) (name string, ok bool) {
	if name, ok = strings.CutPrefix(field, "http_"); !ok {
		return "", false
	}
	return http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-")), true
}

type logReader struct{ times units.TimeColumn }

func (l *logReader) record(fields logFields) (r Record, err error) {
	if local := fields.get("time_local"); local != "" {
		r.Time, err = time.Parse("02/Jan/2006:15:04:05 -0700", local)
	} else {
		var when units.Readings
		when, err = l.times.Parse(fields.get("time_iso8601", "msec"))
		r.Time = when.DayFirst
	}
	if err != nil {
		return r, errors.New("it has no time")
	}
	r.Time, r.Interval, r.Requests = r.Time.UTC().Truncate(time.Second), time.Second, 1
	if fields["status"] == "429" {
		r.Dropped = 1
	}

	method, rest, _ := strings.Cut(fields.get("request"), " ")
	if version := strings.LastIndex(rest, " HTTP/"); version >= 0 {
		rest = rest[:version]
	}
	q := &Request{
		Method: cmp.Or(method, fields.get("request_method")), Target: cmp.Or(rest, fields.get("request_uri", "uri")),
		Host: fields.get("host", "http_host"), Header: http.Header{},
	}
	if !httpguts.ValidHeaderFieldName(q.Method) || q.Method == "-" || q.Target == "" {
		return r, errors.New("it has no HTTP request")
	}
	for field := range fields {
		if name, ok := headerOf(field); ok {
			q.Header[name] = []string{fields.get(field)}
		}
	}
	if _, ok := fields["remote_addr"]; !ok {
		// Envoy logs no peer, but at the edge it adds the peer to this header.
		hops := fields.get("http_x_forwarded_for")
		fields["remote_addr"] = strings.TrimSpace(hops[strings.LastIndexByte(hops, ',')+1:])
	}
	q.Address, r.Request = fields.get("remote_addr"), q
	return r, nil
}
