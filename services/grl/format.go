package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/grl/grl/services/internal/output"
)

func rfc3339(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// commas shortens a long list, which would widen its column for every row.
func commas[T ~string](names []T) string {
	const shown = 4
	var parts []string
	for _, name := range names[:min(len(names), shown)] {
		parts = append(parts, string(name))
	}
	if len(names) > shown {
		parts = append(parts, fmt.Sprintf("+%d more", len(names)-shown))
	}
	return strings.Join(parts, ",")
}

// footnotes are sentences about a table's rules, too long for a column.
type footnotes struct{ text strings.Builder }

func (f *footnotes) add(service, rule string, sentences ...string) {
	fmt.Fprintf(&f.text, "\n%s %s", output.Text(service), output.Text(rule))
	for _, sentence := range sentences {
		if sentence != "" {
			fmt.Fprintf(&f.text, "\n    %s", output.Text(sentence))
		}
	}
}

func (f *footnotes) print(w io.Writer) (err error) {
	if f.text.Len() > 0 {
		_, err = fmt.Fprintln(w, f.text.String())
	}
	return err
}

func ruleLabel(name string, quota bool) string {
	if quota {
		return "quota " + name
	}
	return name
}
