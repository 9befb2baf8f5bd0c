package yamlfile

import (
	"time"

	"github.com/grl/grl/schema/units"
)

// Rate reads a rate such as 1000, 1,000/s or 60000/min, in events a second.
func (n Node) Rate() (float64, bool) { return parsed(n, units.ParseRate) }

// Limit is Rate for a limit; see units.ParseLimit.
func (n Node) Limit() (float64, bool) { return parsed(n, units.ParseLimit) }

// Duration reads a length of time such as 90s, 1d12h or 4 weeks. It may be negative.
func (n Node) Duration() (time.Duration, bool) { return parsed(n, units.ParseDuration) }

// Time reads a date or a time, and returns it in UTC.
func (n Node) Time() (time.Time, bool) { return parsed(n, units.ParseTime) }

func parsed[T any](n Node, parse func(string) (T, error)) (value T, ok bool) {
	text, ok := n.Text()
	if !ok {
		return value, false
	}
	value, err := parse(text)
	return value, n.Check(err)
}
