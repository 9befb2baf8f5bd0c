package trace

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/satyrius/gonx"
)

var (
	lastField = regexp.MustCompile(`\$(\w+)$`)
	// Fields that never hold a space, unless they are a header's.
	wordField = regexp.MustCompile(`^(status|remote_addr|host|time_iso8601|msec|request_method|request_uri|\w*(_time|_length|_port|_id|bytes\w*))$`)
	// A text with nothing but spaces to mark the fields from it to the end of the line.
	looseField = regexp.MustCompile(`(\$(?:http_\w+|remote_user|uri))(?: \$\w+)+$`)

	errNoFormat = errors.New("the line is not in the log's format")
)

// restField takes what a format does not describe.
const restField = "grl_rest"

// An ownFormat is a --line-format. gonx alone would end its last field at a space,
// and not notice that a space in an earlier one had shifted the rest.
type ownFormat struct {
	parser *gonx.Parser
	// text is the last field, if it may hold spaces, and so runs to the end of the line.
	text  string
	loose string
}

func newOwnFormat(format string) *ownFormat {
	format = strings.TrimSpace(format)
	own := new(ownFormat)
	if m := looseField.FindStringSubmatch(format); m != nil {
		own.loose = m[1]
	}
	if m := lastField.FindStringSubmatch(format); m != nil && (strings.HasPrefix(m[1], "http_") || !wordField.MatchString(m[1])) {
		own.text = m[1]
	} else {
		format += " $" + restField
	}
	own.parser = gonx.NewParser(format + "\n")
	return own
}

func (o *ownFormat) ParseString(line string) (*gonx.Entry, error) {
	if o.text == "" {
		line += " "
	}
	entry, err := o.parser.ParseString(line + "\n")
	if err != nil {
		return nil, errNoFormat
	}
	fields := entry.Fields()
	if fields[restField] != "" && o.loose != "" {
		return nil, shiftedError(o.loose)
	}
	delete(fields, restField)
	return entry, nil
}

// A shiftedError names the field that may have held a space.
type shiftedError string

func (e shiftedError) Error() string {
	return fmt.Sprintf("the line has more words than its format, so %s may hold a space; log it in quotes or last, and describe the whole line", string(e))
}

// doubt is for a format with two texts, between which a space may fall either way.
func (o *ownFormat) doubt() string {
	if o.loose == "" || o.text == "" {
		return ""
	}
	return fmt.Sprintf("%s is taken to end at its first space, because only spaces part it from $%s; log it in quotes if it may hold one", o.loose, o.text)
}
