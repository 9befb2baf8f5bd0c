package live

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

func TestDropsAreLaidToTheRuleThatMakesThem(t *testing.T) {
	const q = "{name: q, quota: 5/min, per: address"
	half := schema.Ratio{Drop: 0.5, Rule: "cap"}
	for _, c := range []struct {
		rules   string
		traffic Traffic
		ratio   schema.Ratio
		want    []string
	}{
		{q + "}", Traffic{100, 80, 0}, schema.Ratio{}, []string{"q [q] false 0.8 80 of 100"}},
		{q + "}", Traffic{100, 0, 0}, schema.Ratio{}, nil},
		{q + ", mode: shadow}", Traffic{100, 0, 30}, schema.Ratio{}, []string{"q [q] true 0.3 30 of 100"}},
		{q + ", enforce_in: eu}", Traffic{100, 0, 30}, schema.Ratio{}, []string{"q [q] true 0.3 30 of 100"}},
		{q + "}, {name: r, quota: 1/s, match: {method: POST}}", Traffic{100, 80, 0}, schema.Ratio{}, []string{" [q r] false 0.8 80 of 100"}},
		{q + "}, {name: r, quota: 1/s, except: {callers: eats}}, {name: s, quota: 1/s, where: eu}, {name: t, quota: 1/s, expires: 2001-01-01}",
			Traffic{100, 80, 0}, schema.Ratio{}, []string{"q [q] false 0.8 80 of 100"}},
		{q + "}", Traffic{100, 55, 0}, half, []string{"cap [] false 0.5 55 of 100"}},
		{q + "}", Traffic{100, 90, 0}, half, []string{"q [q] false 0.8 80 of 100", "cap [] false 0.5 10 of 20"}},
		{q + "}", Traffic{100, 100, 0}, schema.Ratio{Drop: 1, Rule: "cap"}, []string{"cap [] false 1 100 of 100"}},
	} {
		sets, err := schema.ParseRules("r.yaml", []byte("service: maps\nrules: ["+c.rules+"]"))
		if err != nil {
			t.Fatal(err)
		}
		bucket := Bucket{Key: wire.Key{Caller: "eats", Procedure: "/login"}, Traffic: c.traffic, Ratio: c.ratio}
		var got []string
		for _, l := range WhoIsLimited(Service{"maps", []Zone{{Name: "us/a", Buckets: []Bucket{bucket}}}}.WithQuotas(sets[0].Rules, time.Now())) {
			got = append(got, fmt.Sprintf("%s [%s] %v %g %g of %g", l.Rule, strings.Join(l.Quotas, " "), l.Shadow, l.Ratio, l.Dropped, l.Offered))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s, %+v: got %q, want %q", c.rules, c.traffic, got, c.want)
		}
	}
}
