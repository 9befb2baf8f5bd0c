package yamlfile

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// A Problem is one thing wrong with a file.
type Problem struct {
	File string `json:"file"`
	// Line counts from 1. It is 0 for a problem with the file as a whole.
	Line  int    `json:"line,omitempty"`
	Cause string `json:"cause"`
}

// String returns file:line: cause.
func (p Problem) String() string { return position(p.File, p.Line) + ": " + p.Cause }

// Problems is the error that a Reader returns, ordered by file and line.
type Problems []Problem

// Error returns one problem a line.
func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

func position(file string, line int) string {
	if strings.ContainsFunc(file, unicode.IsControl) {
		file = strconv.Quote(file)
	}
	if line == 0 {
		return file
	}
	return fmt.Sprintf("%s:%d", file, line)
}

// hint ends a message about a word that is not among the known ones.
func hint(word string, known []string) string {
	const longestTypo = 32
	best, least := "", 3
	if word = fold(word); len(word) <= longestTypo {
		for _, k := range known {
			if d := distance(word, fold(k)); d < least && d < len(word) {
				best, least = k, d
			}
		}
	}
	if best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "want one of: " + strings.Join(known, ", ")
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// fold makes enforce_in, enforce-in and EnforceIn one word.
func fold(word string) string { return separators.Replace(strings.ToLower(word)) }

// distance counts the bytes to insert, delete or change to turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
