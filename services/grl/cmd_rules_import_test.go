package main

import "testing"

func TestRulesImport(t *testing.T) {
	const shop = "../internal/gateway/ratelimitconf/testdata/shop.yaml"
	const note = `shop.yaml:28: note: shop.plan_free tier.account: detailed_metric`
	wantRules(t, []string{"import", shop}, 0, `(?s)# \S+`+note+`.*\nservice: "shop"\n.*descriptor: \["export"\]\n +quota: 500000/day\n +per: \["export"\]`, note)
	wantRules(t, []string{"import", shop, "--limits", "--shadow"}, 0, `callers: \["eats"\]\n +procedures: \["/geocode"\]\n +limit: 1000/s\n +mode: shadow`, `became a limit`)

	const open = `left out: shop.export \(daily-exports\): its service key has no exact value`
	wantRules(t, []string{"import", shop, "--service-key", "export"}, 3, `(?s)`+open+`.*\nservice: "shop"\n`, `(?s)`+open+`.*1 left out`)
	wantRules(t, []string{"import", shop, "--service-key", "export", "--accept-differences"}, 0, `service: "shop"`, open)
	wantRules(t, []string{"import", shop, "--service-key", "export", "--json"}, 3, `^{"services":\[{"service":"shop".*"kind":"left out"`, open)

	wantRules(t, []string{"import", exampleRules}, 1, `^$`, `(?s)nothing was imported.*a rule file of GRL already`)
	wantRules(t, []string{"import", t.TempDir()}, 1, `^$`, `the folder has no files`)
}
