package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/grl/grl/loadtest/ruletest"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/output"
)

type rulesTestCmd struct {
	Files []string `arg:"" name:"file" help:"YAML files of tests, or folders of them."`
	output.Flags
}

func (c *rulesTestCmd) Run(ctx context.Context, env *app.Env) error {
	tests, err := ruletest.Load(c.Files...)
	if err != nil {
		return fmt.Errorf("no test was run:\n%w", err)
	}
	var results []ruletest.Result
	failed := 0
	for i := range tests {
		r, err := tests[i].Run(ctx)
		if err == nil && !c.JSON {
			err = testText(r).print(env.Stdout)
		}
		if err != nil {
			return err
		}
		if !r.Passed {
			failed++
		}
		results = append(results, r)
	}
	if c.JSON {
		err = output.JSON(env.Stdout, struct {
			Passed bool              `json:"passed"`
			Tests  []ruletest.Result `json:"tests"`
		}{failed == 0, results})
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d tests failed", failed, len(tests))
	}
	return err
}

func testText(r ruletest.Result) *ruleText {
	p := new(ruleText)
	if r.Passed {
		p.line("ok    %s", r.Name)
	} else {
		p.line("FAIL  %s", r.Name)
	}
	for i, f := range r.Failures {
		p.line("      %s: %s", f.Position, f.Cause)
		// Failures of the same requests share their details.
		if i+1 == len(r.Failures) || !slices.Equal(f.Details, r.Failures[i+1].Details) {
			for _, detail := range f.Details {
				p.line("        %s", detail)
			}
		}
	}
	for _, note := range r.Notes {
		p.line("      note: %s", note)
	}
	return p
}
