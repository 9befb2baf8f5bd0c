package yamlfile

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var syntaxError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)

// syntaxProblem finds the line of a parser's error. The parser names no line
// for some errors, and for others the start of the enclosing block, so this
// looks from there for the shortest run of lines that fails in the same way.
func syntaxProblem(file string, data []byte, err error) Problem {
	parts := syntaxError.FindStringSubmatch(err.Error())
	named, _ := strconv.Atoi(parts[1])
	ends := []int{0} // ends[n] is the length of the first n lines
	for line := range bytes.Lines(data) {
		ends = append(ends, ends[len(ends)-1]+len(line))
	}
	last := len(ends) - 1
	line := min(max(named, 1), last)
	if len(data) <= maxSearchBytes {
		after, _ := slices.BinarySearchFunc(ends[line:last], err.Error(), func(end int, want string) int {
			// The spaces let a broken character at the very end fail as it did before.
			if firstError(append(data[:end:end], "   "...)).Error() == want {
				return 1
			}
			return -1
		})
		line += after
	}

	// Text pasted from a page may have these, and the parser trips only later.
	if before, _, found := bytes.Cut(data[:ends[line]], []byte(":\u00a0")); found && !commented(before) {
		return Problem{file, 1 + bytes.Count(before, []byte("\n")), "not valid YAML: a no-break space follows the colon; type a plain space"}
	}
	cause := "not valid YAML: " + parts[2]
	switch text := string(data[ends[line-1]:ends[line]]); {
	case strings.Contains(text[:len(text)-len(strings.TrimLeft(text, " \t"))], "\t"):
		cause += "; indent with spaces, not tabs"
	case strings.HasPrefix(text, "```"):
		cause += "; remove the Markdown fences around the text"
	case bareStar.MatchString(text):
		cause += "; put quotes around a name that starts with *"
	case strings.Contains(cause, "UTF-8"):
		cause += "; save the file as UTF-8"
	}
	return Problem{file, line, cause}
}

// commented reports whether text ends inside a comment.
func commented(text []byte) bool {
	return bytes.LastIndexByte(text, '#') > bytes.LastIndexByte(text, '\n')
}

// maxSearchBytes keeps the search, which parses a file some 15 times, quick.
const maxSearchBytes = 256 << 10

var bareStar = regexp.MustCompile(`[\s\[,]\*`)

// firstError returns io.EOF for valid YAML.
func firstError(data []byte) error {
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		if err := decoder.Decode(new(yaml.Node)); err != nil {
			return err
		}
	}
}
