// Package importfile reads past traffic from a trace or from a saved answer to
// a Prometheus range query, as whole counts of buckets in even intervals.
package importfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/trace"
)

// Options say what a file cannot.
type Options struct {
	// Names are given to all the traffic. A caller or procedure that neither
	// they nor a label names is schema.Unknown.
	Names schema.Bucket

	// The rest is for Prometheus answers.

	// Labels are the labels that hold the names. One left empty is called
	// service, caller or procedure, and need not be there.
	Labels schema.Bucket
	// Counts is true if a value is the requests in a step, not a second.
	Counts bool
	// Step is the query's, or 0 to infer it.
	Step time.Duration
}

// Traffic is what a file holds: at least one bucket, each with at least one row.
type Traffic struct {
	Interval time.Duration
	Buckets  []Bucket
	// Notes tell the user what was assumed.
	Notes []string
	// Warnings tell of what may make the traffic wrong.
	Warnings []string
}

// A Bucket has its rows in order of time. An absent row is missing data.
type Bucket struct {
	schema.Bucket
	Rows []trace.Row
}

// Load is Read for a file.
func Load(path string, opts Options) (*Traffic, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return Read(path, f, opts)
}

// Read reads JSON, by its start or its name, as a Prometheus answer, and all
// else as a trace. Errors call it name.
func Read(name string, r io.Reader, opts Options) (*Traffic, error) {
	text := bufio.NewReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	head, err := text.Peek(text.Size())
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if bytes.IndexAny(bytes.TrimSpace(head), "{[") != 0 && !strings.EqualFold(filepath.Ext(name), ".json") {
		return readTrace(name, text, opts)
	}
	traffic, err := readPrometheus(text, opts)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return traffic, nil
}

func readTrace(name string, r io.Reader, opts Options) (*Traffic, error) {
	t, err := trace.Read(name, r)
	switch {
	case err != nil:
		return nil, err
	case opts != Options{Names: opts.Names}:
		return nil, fmt.Errorf("%s is a trace; --counts, --step and the label flags are for Prometheus answers", name)
	case opts.Names.Service == "":
		return nil, errors.New("a trace does not name its service; give --service")
	}
	return &Traffic{Interval: t.Interval, Buckets: []Bucket{{opts.Names.Clean(), t.Rows}}}, nil
}

// Span returns when the first interval begins and the last one ends.
func (t *Traffic) Span() (start, end time.Time) {
	for i, b := range t.Buckets {
		if first := b.Rows[0].Time; i == 0 || first.Before(start) {
			start = first
		}
		if last := b.Rows[len(b.Rows)-1].Time.Add(t.Interval); last.After(end) {
			end = last
		}
	}
	return start, end
}

// ShiftTo moves the traffic by whole weeks, which keeps its weekdays and hours,
// so that it ends in the week up to now. It returns how many weeks later it is.
func (t *Traffic) ShiftTo(now time.Time) (weeks int) {
	const week = 7 * 24 * time.Hour
	_, end := t.Span()
	behind := now.Sub(end)
	weeks = int(behind / week)
	if behind%week < 0 {
		weeks--
	}
	for _, b := range t.Buckets {
		for i := range b.Rows {
			b.Rows[i].Time = b.Rows[i].Time.Add(time.Duration(weeks) * week)
		}
	}
	return weeks
}
