// Package output prints the results of commands, as tables or as JSON. Names
// come from requests and files, so none of them can steer a terminal.
package output

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf16"
)

// Flags is embedded by each command that prints results.
type Flags struct {
	JSON bool `name:"json" help:"Print JSON."`
}

// Text returns s with each character that does not print spelt out, as in \x1b or \n.
func Text(s string) string {
	return escape(s, func(r rune) string { return strings.Trim(strconv.QuoteRune(r), "'") })
}

// Lines is Text for a message of several lines.
func Lines(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = Text(line)
	}
	return strings.Join(lines, "\n")
}

// Rate spells requests a second, to three decimals at most.
func Rate(perSecond float64) string {
	return strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(perSecond, 'f', 3, 64), "0"), ".") + "/s"
}

// RoughRate is Rate for a measurement, whose last digits are noise.
func RoughRate(perSecond float64) string {
	if perSecond >= 10 {
		return Rate(math.Round(perSecond))
	}
	return Rate(math.Round(10*perSecond) / 10)
}

// Table prints rows in aligned columns under a header.
func Table(w io.Writer, header []string, rows [][]string) error {
	var table strings.Builder
	tw := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	for _, row := range append([][]string{header}, rows...) {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = Text(cell)
		}
		fmt.Fprintln(tw, strings.Join(cells, "\t"))
	}
	tw.Flush()
	_, err := io.WriteString(w, table.String())
	return err
}

// JSON prints v on one line.
func JSON(w io.Writer, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	// encoding/json lets through C1 controls and the marks that reverse text.
	_, err = fmt.Fprintln(w, escape(string(data), jsonEscape))
	return err
}

func jsonEscape(r rune) string {
	var b strings.Builder
	for _, unit := range utf16.AppendRune(nil, r) {
		fmt.Fprintf(&b, `\u%04x`, unit)
	}
	return b.String()
}

func escape(s string, spell func(rune) string) string {
	var b strings.Builder
	for _, r := range s {
		if strconv.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(spell(r))
		}
	}
	return b.String()
}
