package ruleops

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/rulestore"
)

const limitsRepo = "git@example.com:shop/limits.git"

// folderWith returns a new folder with these files, given as name and text in turn.
func folderWith(t *testing.T, files ...string) string {
	t.Helper()
	dir := t.TempDir()
	for file := range slices.Chunk(files, 2) {
		path := filepath.Join(dir, file[0])
		if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(file[1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func gitConfig(remote string) string {
	return "[remote \"fork\"]\n\turl = https://example.com/other\n[remote \"origin\"]\n\turl = " + remote + "\n\tfetch = +refs/heads/*\n"
}

// checkout returns a new checkout, with a service for each file that is named after it.
func checkout(t *testing.T, remote string, names ...string) string {
	t.Helper()
	files := []string{".git/config", gitConfig(remote)}
	for _, name := range names {
		service, _, _ := strings.Cut(filepath.Base(name), ".")
		files = append(files, name, "service: "+service+"\nrules: [{name: total, limit: 5}]\n")
	}
	return folderWith(t, files...)
}

func TestEveryCheckoutOfARepositoryIsOneOrigin(t *testing.T) {
	want := func(path, name string) {
		t.Helper()
		if o, err := OriginOf(path, ""); err != nil || o.name != name {
			t.Errorf("%s is %q, %v; want %q", path, o.name, err, name)
		}
	}
	for _, remote := range []string{
		limitsRepo, "example.com:shop/limits", "https://example.com/Shop/limits/", "ssh://git@example.com:2222/shop/limits.git",
		"https://ci:s3/cr@t@example.com/shop/limits.git", `"https://example.com/shop/limits?token=secret"`,
	} {
		dir := checkout(t, remote, "rules/web.yaml")
		want(dir+"/rules/", "example.com/shop/limits:/rules")
		want(dir+"/rules/web.yaml", "example.com/shop/limits:/rules/web.yaml")
		want(dir, "example.com/shop/limits:/")
	}
	dir := folderWith(t, "main/.git/config", gitConfig(limitsRepo), "main/.git/worktrees/w/commondir", "../..\n", "w/.git", "gitdir: ../main/.git/worktrees/w\n",
		"main/.git/modules/sub/config", gitConfig("https://example.com/sub"), "main/sub/.git", "gitdir: ../.git/modules/sub\n", "local/.git/config", "[core]\n")
	want(dir+"/w", "example.com/shop/limits:/")
	want(dir+"/main/sub", "example.com/sub:/")
	host, _ := os.Hostname()
	want(dir+"/local/rules", host+":"+dir+"/local/rules")
	want(checkout(t, "file://"+dir+"/local/.git")+"/rules", host+":"+dir+"/local/rules")
	if _, err := OriginOf(dir, "/srv/rules"); err == nil {
		t.Error("an origin may pass for a watched path")
	}
}

type pruneRig struct {
	Editor
	t *testing.T
}

func newPruneRig(t *testing.T) pruneRig {
	nc, err := nats.Connect(natstest.Start(t).URL())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(nc.Close)
	store, err := rulestore.New(nc, rulestore.Config{})
	if err != nil {
		t.Fatal(err)
	}
	return pruneRig{Editor{Store: store}, t}
}

func (r pruneRig) try(path, name string, prune bool) (Applied, error) {
	r.t.Helper()
	sets, err := schema.LoadRules(path)
	if err != nil {
		r.t.Fatal(err)
	}
	origin, err := OriginOf(path, name)
	if err != nil {
		r.t.Fatal(err)
	}
	return r.Apply(r.t.Context(), origin, sets, prune)
}

func (r pruneRig) apply(path string, prune bool) Applied {
	r.t.Helper()
	a, err := r.try(path, "", prune)
	if err != nil {
		r.t.Fatal(err)
	}
	return a
}

func (r pruneRig) put(service string, rule schema.Rule, change rulestore.Change) {
	r.t.Helper()
	if _, err := r.Store.Replace(r.t.Context(), schema.RuleSet{Service: service, Rules: []schema.Rule{rule}}, change); err != nil {
		r.t.Fatal(err)
	}
}

// want takes each stored rule as service/name.
func (r pruneRig) want(rules string) {
	r.t.Helper()
	docs, err := r.Store.List(r.t.Context())
	var got []string
	for _, doc := range docs {
		for _, rule := range doc.Rules {
			got = append(got, doc.Service+"/"+rule.Name)
		}
	}
	if err != nil || strings.Join(got, " ") != rules {
		r.t.Errorf("the store has %v, %v; want %s", got, err, rules)
	}
}

func TestPruneClearsOnlyWhatThisPathGave(t *testing.T) {
	r := newPruneRig(t)
	first := checkout(t, limitsRepo, "rules/api.yaml", "rules/gone.yaml", "rules/moved.yaml", "rules/deep/fixed.yaml",
		"rules-b/sibling.yaml", "rules/.own/hidden.yaml", "rules/json.json")
	for _, path := range []string{"rules", "rules/deep/fixed.yaml", "rules-b", "rules/.own", "rules/json.json"} {
		r.apply(filepath.Join(first, path), false)
	}
	other := r.apply(checkout(t, "https://example.com/maps/limits", "rules/maps.yaml", "rules/moved.yaml")+"/rules", true)
	if len(other.Notes) != 1 || !strings.Contains(other.Notes[0], "moved came from another path, example.com/shop/limits:/rules. That also gave api, gone,") {
		t.Errorf("taking a service over notes %q", other.Notes)
	}
	r.put("gone", schema.Rule{Name: "throttle", Limit: 1, Expires: time.Now().Add(time.Hour)}, rulestore.Change{Source: rulestore.SourceThrottle})
	r.put("gone", schema.Rule{Name: "generated", Limit: 1}, rulestore.Change{Source: rulestore.SourceRLC})
	r.put("old", schema.Rule{Name: "total", Limit: 1}, rulestore.Change{Source: rulestore.SourceFile})

	second := checkout(t, "https://example.com/shop/limits", "rules/api.yaml", "rules/json.json") + "/rules"
	if a := r.apply(second, false); someOf(a.LeftBehind) != "fixed, gone" || !a.Differs() {
		t.Errorf("left behind: %v", a.LeftBehind)
	}
	dry := r
	dry.DryRun = true
	if a := dry.apply(second, true); len(a.Changes) != 3 || !a.Changes[2].Pruned || !a.Differs() {
		t.Errorf("a dry run gives %+v", a)
	}
	const others = "hidden/total json/total maps/total moved/total old/total sibling/total"
	r.want("api/total fixed/total gone/generated gone/throttle gone/total " + others)
	if a := r.apply(second, true); len(a.LeftBehind) > 0 || len(a.Notes) != 1 || !strings.Contains(a.Notes[0], "on record for old,") {
		t.Errorf("pruning gives %+v", a)
	}
	r.want("api/total gone/generated gone/throttle " + others)
	if a := r.apply(second, false); a.Differs() {
		t.Errorf("after pruning: %+v", a)
	}

	if _, err := r.Rollback(t.Context(), "gone", nil); err != nil {
		t.Fatal(err)
	}
	if a := r.apply(second, false); someOf(a.LeftBehind) != "gone" {
		t.Errorf("left behind after a rollback: %v", a.LeftBehind)
	}
}

func TestRollingBackATakeoverEndsIt(t *testing.T) {
	r := newPruneRig(t)
	r.put("maps", schema.Rule{Name: "theirs", Limit: 1}, rulestore.Change{Source: rulestore.SourceFile, Origin: "team-maps"})
	r.apply(checkout(t, limitsRepo, "api.yaml", "maps.yaml"), true)
	if _, err := r.Rollback(t.Context(), "maps", nil); err != nil {
		t.Fatal(err)
	}
	r.apply(checkout(t, limitsRepo, "api.yaml"), true)
	r.want("api/total maps/theirs")
}

func TestAnApplyThatChangesNothingLeavesAServiceToItsWatcher(t *testing.T) {
	r := newPruneRig(t)
	r.put("web", schema.Rule{Name: "total", Limit: 5}, rulestore.Change{Source: rulestore.SourceFile, Origin: "/srv/rules"})
	r.apply(checkout(t, limitsRepo, "web.yaml"), true)
	if doc, err := r.Store.Get(t.Context(), "web"); err != nil || doc.Writes[rulestore.SourceFile].Origin != "/srv/rules" {
		t.Errorf("%+v, %v", doc.Writes, err)
	}
}

func TestAWrongPathOrARefusalPrunesNothing(t *testing.T) {
	r := newPruneRig(t)
	r.apply(checkout(t, limitsRepo, "api.yaml", "web.yaml"), true)
	if _, err := r.try(checkout(t, limitsRepo, "stray.yaml"), "", true); err == nil || !strings.Contains(err.Error(), "(api, web)") {
		t.Errorf("a path with none of its services: %v", err)
	}
	r.put("web2", schema.Rule{Name: "total", Limit: 1}, rulestore.Change{Source: rulestore.SourceRLC})
	if _, err := r.try(checkout(t, limitsRepo, "api.yaml", "web2.yaml"), "", true); err == nil {
		t.Error("a file took a generated rule's name")
	}
	r.want("api/total web/total web2/total")

	for _, step := range []struct {
		files   []string
		refused bool
	}{{[]string{"a.yaml", "b.yaml"}, false}, {[]string{"a.yaml"}, false}, {[]string{"c.yaml"}, true}} {
		if _, err := r.try(checkout(t, "https://example.com/"+t.Name(), step.files...), "team", true); (err != nil) != step.refused {
			t.Errorf("%v under a name: %v", step.files, err)
		}
	}
	r.want("a/total api/total web/total web2/total")
}

func TestAnEmptyFolderPrunesNothingUntilItIsDeleted(t *testing.T) {
	r := newPruneRig(t)
	dir := checkout(t, limitsRepo, "maps.yaml", "shared/search.yaml")
	r.apply(dir, true)
	if err := os.Remove(filepath.Join(dir, "shared/search.yaml")); err != nil {
		t.Fatal(err)
	}
	if _, err := r.try(dir, "", true); err == nil || !strings.Contains(err.Error(), "shared: the folder is empty") {
		t.Errorf("got %v", err)
	}
	r.want("maps/total search/total")
	if err := os.Remove(filepath.Join(dir, "shared")); err != nil {
		t.Fatal(err)
	}
	r.apply(dir, true)
	r.want("maps/total")
}
