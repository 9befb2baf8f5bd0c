// Package table prints results as Markdown, aligned so that a terminal shows them too.
package table

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// A Table collects lines until Print.
type Table struct {
	title string
	lines [][]string
}

// New starts a table with these columns.
func New(title string, columns ...string) *Table {
	return &Table{title, [][]string{columns, slices.Repeat([]string{"---"}, len(columns))}}
}

// Add adds a line. Cells left off its end are empty.
func (t *Table) Add(cells ...string) {
	t.lines = append(t.lines, append(cells, make([]string, len(t.lines[0])-len(cells))...))
}

// Print writes the table to standard output.
func (t *Table) Print() {
	fmt.Printf("\n%s\n\n", t.title)
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 1, ' ', 0)
	for _, cells := range t.lines {
		fmt.Fprintf(w, "| %s\t|\n", strings.Join(cells, "\t| "))
	}
	w.Flush()
}

// Number gives a number to three significant digits, or whole.
func Number(v float64) string {
	if v == 0 {
		return "0"
	}
	return strconv.FormatFloat(v, 'f', max(0, 2-int(math.Floor(math.Log10(v)))), 64)
}
