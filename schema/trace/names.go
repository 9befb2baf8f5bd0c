package trace

import (
	"fmt"
	"slices"

	"github.com/grl/grl/schema"
)

// A nameChoice settles what a given service, caller or procedure means for a file.
// It chooses among the file's names if it is one of them, and otherwise stands
// in for the only one.
type nameChoice struct {
	part, given string
	found       bool
	some        []string
}

func nameChoices(given schema.Bucket) [3]nameChoice {
	return [3]nameChoice{{part: "service", given: given.Service}, {part: "caller", given: given.Caller}, {part: "procedure", given: given.Procedure}}
}

func partsOf(b *schema.Bucket) [3]*string { return [3]*string{&b.Service, &b.Caller, &b.Procedure} }

func (c *nameChoice) see(name string) {
	const mostNamed = 5
	if c.given == "" || name == "" {
		return
	}
	c.found = c.found || name == c.given
	if len(c.some) < mostNamed && !slices.Contains(c.some, name) {
		c.some = append(c.some, name)
	}
}

func (c *nameChoice) check() error {
	if !c.found && len(c.some) > 1 {
		return fmt.Errorf("it has no %s %q, but has such as %.60q; give one of those, or leave out --%[1]s to take them all", c.part, c.given, c.some)
	}
	return nil
}

// choose gives a record its names, or reports that it is not wanted.
func (f *File) choose(r *Record) bool {
	if f.Kind == Slice && r.Requests == 0 {
		return true // a silent second has no names
	}
	for i, name := range partsOf(&r.Bucket) {
		if c := &f.names[i]; c.found && *name != c.given {
			return false
		} else if c.given != "" {
			*name = c.given
		}
	}
	return true
}

// cleaned is Bucket.Clean, but leaves empty what is not known.
func cleaned(b schema.Bucket) schema.Bucket {
	clean := b.Clean()
	for i, name := range partsOf(&b) {
		if *name != "" {
			*name = *partsOf(&clean)[i]
		}
	}
	return b
}
