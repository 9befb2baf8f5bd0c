package controller

import (
	"testing"

	"github.com/grl/grl/schema/wire"
)

func extra(kind wire.Kind, caller, procedure string, rate float64) load {
	return load{"us/a", wire.Key{Caller: caller, Kind: kind}.MarkedCaller(), procedure, rate}
}

func TestARuleCountsARequestOnceWhateverItsNames(t *testing.T) {
	own, address := load{"us/a", "eats", "/geocode", 300}, extra(wire.NewProcedure, "eats", "address=1", 300)
	unseen := extra(wire.NewProcedure, "eats", "address=2", 0)
	for rule, want := range map[string]struct{ own, address, unseen float64 }{
		"limit: 400":                          {0, 0, 0},
		"limit: 0":                            {1, 0, 0},
		"limit: 150":                          {0.5, 0, 0},
		"limit: 150, shed: fair":              {0.5, 0, 0},
		"limit: 150, callers: [eats]":         {0.5, 0, 0},
		"limit: 150, per: caller":             {0.5, 0, 0},
		"limit: 150, per: procedure":          {0.5, 0.5, 0},
		"limit: 150, procedures: [address=*]": {0, 0.5, 0.5},
		"limit: 150, procedures: [address=*], per: procedure":  {0, 0.5, 0},
		"limit: 150, procedures: [address=*], callers: [eats]": {0, 0.5, 0.5},
		"limit: 0, procedures: [address=2]":                    {0, 0, 1},
	} {
		for input, settle := range inputs {
			t.Run(input+"/"+rule, func(t *testing.T) {
				r := settle(t, parse(t, "name: r, "+rule), own, address)
				r.expectDrop(own, want.own)
				r.expectDrop(address, want.address)
				r.expectDrop(unseen, want.unseen)
			})
		}
	}
}

func TestOrdinaryAndExtraBucketsShareABudget(t *testing.T) {
	first, second := load{"us/a", "eats", "/a", 100}, extra(wire.NewCaller, "eats", "/b", 300)
	r := settle(t, parse(t, "name: eats, limit: 100, callers: [eats]", "name: b, limit: 1, procedures: [/b]"), first, second)
	r.expectDrop(first, 0.75)
	r.expectDrop(second, 0.75)
}
