package rulefiles

import (
	"errors"
	"os"
	"slices"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/yamlfile"
	"github.com/grl/grl/streams/rulestore"
)

const (
	// doubtFor is how long files must hold still before an error or the loss of a
	// rule is believed, since a save in progress looks like either.
	doubtFor = 600 * time.Millisecond
	// rereadEvery catches an edit that kept a file's size and time.
	rereadEvery = 10 * time.Second
)

// Load reads the rules at path, and checks that each service's would fit the store.
func Load(path string) ([]schema.RuleSet, error) {
	sets, err := schema.LoadRules(path)
	for _, set := range sets {
		err = errors.Join(err, rulestore.Check(set))
	}
	if err != nil {
		return nil, err
	}
	return sets, nil
}

// files decides when a path is worth reading. It polls, because change events
// do not cross network mounts, and lose track of links and folders that are
// swapped whole.
type files struct {
	path    string
	listing []yamlfile.File
	changed time.Time // when the listing last did
	read    time.Time // when poll last returned a reading
}

// A reading is what the path held at one time.
type reading struct {
	sets []schema.RuleSet
	err  error
}

// poll returns a reading if the files have changed and then held still.
func (f *files) poll(now time.Time, inForce []schema.RuleSet) (reading, bool) {
	if f.moved(now) || f.read.After(f.changed) && now.Sub(f.read) < rereadEvery {
		return reading{}, false
	}
	sets, err := Load(f.path)
	if f.moved(now) { // the reading may be part old and part new
		return reading{}, false
	}
	if (err != nil || losesRules(inForce, sets)) && now.Sub(f.changed) < doubtFor {
		return reading{}, false
	}
	f.read = now
	return reading{sets, err}, true
}

func (f *files) moved(now time.Time) bool {
	listing, err := yamlfile.Files(f.path)
	if err != nil {
		listing = []yamlfile.File{{Path: f.path}} // unlike an empty folder; Load gives the cause
	}
	if slices.EqualFunc(listing, f.listing, sameFile) {
		return false
	}
	f.listing, f.changed = listing, now
	return true
}

func sameFile(a, b yamlfile.File) bool {
	if a.Info == nil || b.Info == nil {
		return a == b
	}
	return a.Path == b.Path && os.SameFile(a.Info, b.Info) && a.Info.Size() == b.Info.Size() &&
		a.Info.ModTime().Equal(b.Info.ModTime()) && a.Info.Mode() == b.Info.Mode()
}

func losesRules(before, after []schema.RuleSet) bool {
	type name struct{ service, rule string }
	kept := map[name]bool{}
	for _, set := range after {
		for _, rule := range set.Rules {
			kept[name{set.Service, rule.Name}] = true
		}
	}
	return slices.ContainsFunc(before, func(set schema.RuleSet) bool {
		return slices.ContainsFunc(set.Rules, func(rule schema.Rule) bool { return !kept[name{set.Service, rule.Name}] })
	})
}
