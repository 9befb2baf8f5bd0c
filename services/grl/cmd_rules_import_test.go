package main

import "testing"

func TestRulesImport(t *testing.T) {
	const shop = "../internal/gateway/ratelimitconf/testdata/shop.yaml"
	const quota = `shop.yaml:31: left out: shop.export \(daily-exports\): 500000 per day is a quota`
	wantRules(t, []string{"import", shop}, 3, `(?s)# \S+`+quota+`.*\nservice: "shop"\n`, `(?s)`+quota+`.*3 left out or changed`)
	wantRules(t, []string{"import", shop, "--accept-differences", "--caller-key", "remote_address"}, 0, `per: caller`, quota)
	wantRules(t, []string{"import", shop, "--json"}, 3, `^{"services":\[{"service":"shop".*"kind":"left out"`, quota)

	exact := tempRuleFile(t, "domain: d\ndescriptors: [{key: a, rate_limit: {unit: second, requests_per_unit: 5}}]\n")
	wantRules(t, []string{"import", exact}, 0, `procedures: \["a=\*"\]\n +limit: 5/s\n +per: procedure`, `^$`)
	wantRules(t, []string{"import", exampleRules}, 1, `^$`, `(?s)nothing was imported.*unknown key "service"`)
	wantRules(t, []string{"import", t.TempDir()}, 1, `^$`, `no .yaml or .yml files`)
}
