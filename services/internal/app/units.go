package app

import (
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/alecthomas/kong"

	"github.com/grl/grl/schema/units"
)

// Durations makes every time.Duration flag read like a length of time in a file.
var Durations = kong.TypeMapper(reflect.TypeFor[time.Duration](), kong.MapperFunc(func(ctx *kong.DecodeContext, flag reflect.Value) error {
	var text string
	if err := ctx.Scan.PopValueInto("duration", &text); err != nil {
		return err
	}
	d, err := units.ParseDuration(text)
	flag.SetInt(int64(d))
	return err
}))

// A Period is a flag for a length of time of one or more whole seconds. It is
// zero if it was not given.
type Period struct{ time.Duration }

// UnmarshalText reads the flag.
func (p *Period) UnmarshalText(text []byte) error {
	d, err := units.ParseDuration(string(text))
	if err != nil {
		return err
	}
	if d <= 0 || d%time.Second != 0 {
		return fmt.Errorf("%.60q is not a length of time in whole seconds, above 0", text)
	}
	p.Duration = d
	return nil
}

// A Moment is a flag that names a time, or a time ago such as 90m or 7d. It is
// zero if it was not given.
type Moment struct{ time.Time }

// now is read once, so that 2h and 1h are exactly an hour apart.
var now = sync.OnceValue(time.Now)

// UnmarshalText reads the flag.
func (m *Moment) UnmarshalText(text []byte) (err error) {
	m.Time, err = units.ParseMoment(string(text), now())
	return err
}
