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
