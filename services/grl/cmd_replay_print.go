package main

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/grl/grl/loadtest/replay"
	"github.com/grl/grl/loadtest/resend"
	"github.com/grl/grl/services/internal/output"
)

func printReplay(w io.Writer, r *replay.Report, top int) error {
	printCoverage(w, r)
	type column struct {
		name  string
		value func(replay.Totals) uint64
	}
	columns := []column{
		{"OFFERED", func(t replay.Totals) uint64 { return t.Offered }},
		{"ADMITTED", func(t replay.Totals) uint64 { return t.Admitted }},
		{"DROPPED", func(t replay.Totals) uint64 { return t.Dropped }},
		{"SHADOW-DROPPED", func(t replay.Totals) uint64 { return t.ShadowDropped }},
	}
	if r.RecordedDropped+r.RecordedShadowDropped > 0 {
		columns = append(columns,
			column{"RECORDED DROPS", func(t replay.Totals) uint64 { return t.RecordedDropped }},
			column{"RECORDED SHADOW", func(t replay.Totals) uint64 { return t.RecordedShadowDropped }})
	}
	var figures []string
	for _, c := range columns {
		figures = append(figures, c.name)
	}
	cells := func(t replay.Totals, names ...string) []string {
		for _, c := range columns {
			names = append(names, strconv.FormatUint(c.value(t), 10))
		}
		return names
	}

	type table struct {
		header []string
		rows   [][]string
		more   int
	}
	tables := []table{{header: figures, rows: [][]string{cells(r.Totals)}}}
	if len(r.Rules) > 0 {
		t := table{header: slices.Concat([]string{"SERVICE", "RULE"}, figures, []string{"BY THIS RULE", "SHADOW BY THIS RULE"})}
		for _, rule := range r.Rules {
			t.rows = append(t.rows, append(cells(rule.Totals, rule.Service, rule.Name), fmt.Sprint(rule.DroppedByRule), fmt.Sprint(rule.ShadowDroppedByRule)))
		}
		tables = append(tables, t)
	}
	add := func(rows []replay.Row, names ...string) {
		t := table{header: slices.Concat(names, figures), more: len(rows) - top}
		for _, row := range rows[:min(len(rows), top)] {
			t.rows = append(t.rows, cells(row.Totals, []string{row.Service, row.Name}[:len(names)]...))
		}
		tables = append(tables, t)
	}
	if len(r.Services) > 1 {
		add(r.Services, "SERVICE")
	}
	if r.Offered > 0 {
		add(r.Callers, "SERVICE", "CALLER")
		add(r.Procedures, "SERVICE", "PROCEDURE")
	}
	for _, t := range tables {
		fmt.Fprintln(w)
		if err := output.Table(w, t.header, t.rows); err != nil {
			return err
		}
		if t.more > 0 {
			fmt.Fprintf(w, "and %d more; see --top\n", t.more)
		}
	}
	return nil
}

func printCoverage(w io.Writer, r *replay.Report) {
	const listed = 5
	fmt.Fprintf(w, "%s to %s: %d s of data", rfc3339(r.From), rfc3339(r.To), r.Seconds)
	if r.MissingSeconds > 0 {
		fmt.Fprintf(w, ", %d s without", r.MissingSeconds)
	}
	if r.Skipped > 0 {
		fmt.Fprintf(w, ", records skipped: %d", r.Skipped)
	}
	fmt.Fprintln(w)
	for _, gap := range r.Gaps[:min(len(r.Gaps), listed)] {
		fmt.Fprintf(w, "gap: %s to %s\n", rfc3339(gap.From), rfc3339(gap.To))
	}
	for _, record := range r.SkippedRecords[:min(len(r.SkippedRecords), listed)] {
		fmt.Fprintf(w, "skipped: %s\n", output.Text(record.Error()))
	}
	if max(len(r.Gaps), r.Skipped) > listed {
		fmt.Fprintln(w, "--json lists more")
	}
	for _, note := range r.Notes {
		fmt.Fprintf(w, "note: %s\n", output.Text(note))
	}
}

func printResent(w io.Writer, r *resend.Report) error {
	fmt.Fprintf(w, "%d s of data sent, %d s without left out, records skipped: %d\n\n", r.Seconds, r.MissingSeconds, r.SkippedRecords)
	rounded := func(d time.Duration) string { return d.Round(10 * time.Microsecond).String() }
	return output.Table(w,
		[]string{"OFFERED", "ADMITTED", "DROPPED", "FAILED", "NOT SENT", "WITHHELD", "RECORDED DROPS", "P50", "P99", "LATE P99"},
		[][]string{{
			fmt.Sprint(r.Offered), fmt.Sprint(r.Admitted), fmt.Sprint(r.Dropped), fmt.Sprint(r.Failed), fmt.Sprint(r.Skipped), fmt.Sprint(r.Withheld), fmt.Sprint(r.RecordedDropped),
			rounded(r.Latency.Quantile(0.5)), rounded(r.Latency.Quantile(0.99)), rounded(r.Late.Quantile(0.99)),
		}})
}
