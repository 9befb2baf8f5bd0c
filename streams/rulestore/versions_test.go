package rulestore

import (
	"fmt"
	"testing"
	"time"

	"github.com/grl/grl/schema"
)

func TestTheJournalGivesEachVersionItsEnd(t *testing.T) {
	doc := newDocument("maps")
	write := func(at int64, source Source, rules ...schema.Rule) {
		var err error
		if doc, _, err = doc.Current(time.Unix(at, 0)).with(rules, Change{Source: source}, time.Unix(at, 0)); err != nil {
			t.Fatal(err)
		}
	}
	write(10, SourceFile, schema.Rule{Name: "cap", Limit: 1})
	write(20, SourceFile, schema.Rule{Name: "cap", Limit: 2})
	write(30, SourceFile)
	write(40, SourceThrottle, schema.Rule{Name: "lifted", Limit: 3, Expires: time.Unix(1000, 0)})
	write(50, SourceThrottle, schema.Rule{Name: "ended", Limit: 4, Expires: time.Unix(55, 0)})
	write(60, SourceFile, schema.Rule{Name: "cap", Limit: 5})
	var got []string
	for _, v := range doc.Versions() {
		got = append(got, fmt.Sprintf("%v:%d-%d", v.Limit, v.Changed.Unix(), max(0, v.Until.Unix())))
	}
	if want := "[1:10-20 2:20-30 3:40-50 4:50-55 5:60-0]"; fmt.Sprint(got) != want {
		t.Errorf("the versions are %v, want %s", got, want)
	}
}
