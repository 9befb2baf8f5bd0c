package app

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A Period is a flag for a length of time in whole seconds, which may count
// days, as in 90s, 35d or 1d12h. It is zero if it was not given.
type Period struct{ time.Duration }

var periodSyntax = regexp.MustCompile(`^(?:(\d{1,5})d)?(\d[\d.hms]*[hms])?$`)

// UnmarshalText reads the flag.
func (p *Period) UnmarshalText(text []byte) error {
	if m := periodSyntax.FindStringSubmatch(strings.ToLower(strings.TrimSpace(string(text)))); m != nil {
		days, _ := strconv.Atoi(m[1]) // none is 0
		d, err := time.ParseDuration(fmt.Sprintf("%dh%s", 24*days, m[2]))
		if err == nil && d > 0 && d%time.Second == 0 {
			p.Duration = d
			return nil
		}
	}
	return fmt.Errorf("%.60q is not a length of time in whole seconds; write it as 90s, 5m, 12h or 35d", text)
}
