package sim

import (
	"flag"
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"text/tabwriter"
)

var update = flag.Bool("update", false, "rewrite testdata/scores.golden and the tables of docs/internals/control-law.md")

const (
	goldenFile  = "testdata/scores.golden"
	goldenSeeds = 3
	// Above this many, the baselines play one seed, to keep the test quick.
	manyRequests = 1e6
	resultsPage  = "../../docs/internals/control-law.md"
	tablesBegin  = "<!-- scores: begin -->\n"
	tablesEnd    = "<!-- scores: end -->\n"
)

var (
	goldenLaws = []Law{GRL, Central, Formula, TokenBucket}
	tooSlow    = []string{"large-zone"}
	// These are about a change of load, so the docs give their excess and shortfall,
	// in this order.
	transients = []string{"surge", "even-surge", "hot-hosts", "pulses", "ramp", "failover", "failover-instant", "retry-storm", "faults"}
)

// A row is a standard scenario, perhaps with flags of grl sim.
type row struct {
	scenario, flags string
	changes         Changes
	*Comparison
}

func (r *row) name() string { return strings.TrimSpace(r.scenario + " " + r.flags) }

func goldenRows() (rows []*row) {
	for _, name := range BuiltIn() {
		if !slices.Contains(tooSlow, name) {
			rows = append(rows, &row{scenario: name})
		}
	}
	return append(rows,
		&row{scenario: "surge", flags: "--clients 1000", changes: Changes{Clients: 1000}},
		&row{scenario: "surge", flags: "--unaligned", changes: Changes{Unaligned: true}})
}

// A change to the control law shows as a diff of the golden file and the docs.
func TestScores(t *testing.T) {
	if testing.Short() {
		t.Skip("it plays some 200 million requests")
	}
	rows := goldenRows()
	t.Run("play", func(t *testing.T) {
		for _, r := range rows {
			t.Run(r.name(), func(t *testing.T) {
				t.Parallel()
				r.play(t)
			})
		}
	})
	if slices.ContainsFunc(rows, func(r *row) bool { return r.Comparison == nil }) {
		t.Skip("some scenarios were not played")
	}
	page := readFile(t, resultsPage)
	before, rest, _ := strings.Cut(page, tablesBegin)
	tables, after, found := strings.Cut(rest, tablesEnd)
	if !found {
		t.Fatalf("%s lacks the lines\n%s%s", resultsPage, tablesBegin, tablesEnd)
	}
	if *update {
		writeFile(t, goldenFile, goldenText(rows))
		writeFile(t, resultsPage, before+tablesBegin+docsTables(rows)+tablesEnd+after)
		return
	}
	expectFigures(t, goldenFile, goldenText(rows), readFile(t, goldenFile))
	expectFigures(t, resultsPage, docsTables(rows), tables)
}

func (r *row) play(t *testing.T) {
	s := standard(t, r.scenario)
	if err := s.Apply(r.changes); err != nil {
		t.Fatal(err)
	}
	compare := func(seeds int, laws ...Law) *Comparison {
		c, err := Compare(t.Context(), s, laws, 1, seeds)
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
	c := compare(goldenSeeds, GRL)
	baselineSeeds := goldenSeeds
	if c.Laws[0].Offered*float64(c.Seconds) > manyRequests {
		baselineSeeds = 1
	}
	baselines := slices.DeleteFunc(slices.Clone(goldenLaws[1:]), func(law Law) bool { return s.Rules != nil && !law.RunsRules() })
	c.Laws = append(c.Laws, compare(baselineSeeds, baselines...).Laws...)
	r.Comparison = c
}

func goldenText(rows []*row) string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "scenario\tlaw\texcess\tshortfall\tsettle\tswings\tadmitted/s\tleast\tmost\tdropped\treports")
	for _, r := range rows {
		for _, s := range r.Laws {
			fmt.Fprintf(w, "%s\t%s\t%.2f\t%.2f\t%.1f\t%.1f\t%.1f\t%d\t%d\t%.2f%%\t%.2f\n", r.name(), s.Law,
				s.Excess, s.Shortfall, s.Settle, s.Swings, s.Admitted, s.LeastSecond, s.MostSecond, 100*s.DroppedShare, s.Messages.ReportRate)
		}
	}
	_ = w.Flush() // a Builder takes everything
	return text.String()
}

func docsTables(rows []*row) string {
	var changing, steady []*row
	for _, r := range rows {
		if slices.Contains(transients, r.scenario) {
			changing = append(changing, r)
		} else {
			steady = append(steady, r)
		}
	}
	slices.SortStableFunc(changing, func(a, b *row) int {
		return slices.Index(transients, a.scenario) - slices.Index(transients, b.scenario)
	})
	return "\nWhere the load changes, each cell is excess / shortfall. Reports are GRL's, for each client and second.\n\n" +
		docsTable(changing, func(s Summary) string { return fmt.Sprintf("%.2f / %.2f", s.Excess, s.Shortfall) }) +
		"\nFor other traffic, each cell is the mean admitted a second, the least and the most in one second, and the share dropped. Only the first two laws can run rules.\n\n" +
		docsTable(steady, func(s Summary) string {
			return fmt.Sprintf("%.1f (%d to %d), %.2f%%", s.Admitted, s.LeastSecond, s.MostSecond, 100*s.DroppedShare)
		}) + "\n"
}

func docsTable(rows []*row, cell func(Summary) string) string {
	var text strings.Builder
	text.WriteString("| scenario | limit |")
	for _, law := range goldenLaws {
		fmt.Fprintf(&text, " `%s` |", law)
	}
	fmt.Fprintf(&text, " reports |\n|%s\n", strings.Repeat("---|", len(goldenLaws)+3))
	for _, r := range rows {
		cells := make([]string, len(goldenLaws))
		for _, s := range r.Laws {
			cells[slices.Index(goldenLaws, s.Law)] = cell(s)
		}
		title := "`" + r.name() + "`"
		if r.flags == "" {
			title += ": " + r.About
		}
		fmt.Fprintf(&text, "| %s | %.0f | %s | %.2f |\n", title, r.Limit, strings.Join(cells, " | "), r.Laws[0].Messages.ReportRate)
	}
	return text.String()
}

func expectFigures(t *testing.T, path, got, want string) {
	t.Helper()
	const advice = "if the change is meant, run go test ./loadtest/sim -run TestScores -update"
	gotLines, wantLines := strings.Split(got, "\n"), strings.Split(want, "\n")
	if len(gotLines) != len(wantLines) {
		t.Errorf("%s has %d lines of scores, and there are now %d; %s", path, len(wantLines), len(gotLines), advice)
		return
	}
	var diff strings.Builder
	for i := range gotLines {
		if !sameFigures(gotLines[i], wantLines[i]) {
			fmt.Fprintf(&diff, "- %s\n+ %s\n", wantLines[i], gotLines[i])
		}
	}
	if diff.Len() > 0 {
		t.Errorf("%s differs; %s\n%s", path, advice, &diff)
	}
}

var figure = regexp.MustCompile(`\d+(\.\d+)?`)

// sameFigures lets each number be off by 0.5%, and a fraction also by 1 in its last
// digit, because arm64 fuses multiplications and additions that amd64 rounds apart.
func sameFigures(got, want string) bool {
	words := func(line string) []string { return strings.Fields(figure.ReplaceAllString(line, "#")) }
	return slices.Equal(words(got), words(want)) &&
		slices.EqualFunc(figure.FindAllString(got, -1), figure.FindAllString(want, -1), func(got, want string) bool {
			a, _ := strconv.ParseFloat(got, 64)
			b, _ := strconv.ParseFloat(want, 64)
			tolerance := 0.005 * b
			if _, decimals, ok := strings.Cut(want, "."); ok {
				tolerance = max(tolerance, 1.5*math.Pow10(-len(decimals)))
			}
			return math.Abs(a-b) <= tolerance
		})
}

func TestGoldenFiguresMayDifferOnlyByRounding(t *testing.T) {
	for got, same := range map[string]bool{
		"grl   0.63 30000 10": true,
		"grl 0.64 30100 10":   true,
		"grl 0.65 30000 10":   false,
		"grl 0.63 30200 10":   false,
		"grl 0.63 30000 11":   false,
		"grl 0.63 30000":      false,
		"other 0.63 30000 10": false,
	} {
		if sameFigures(got, "grl 0.63 30000 10") != same {
			t.Errorf("%q: want the same: %t", got, same)
		}
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}
