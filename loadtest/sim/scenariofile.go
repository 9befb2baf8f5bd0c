package sim

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/grl/grl/loadtest/internal/virtual"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/yamlfile"
)

// The largest scenario.
const (
	MaxClients  = 200_000
	MaxDuration = 7 * 24 * time.Hour
	MaxRate     = 10_000_000 // a second, of all streams at their peaks
	maxZones    = 64
	maxStreams  = 100
	maxReplicas = 8
	maxRetries  = 10
	maxCost     = 1_000_000
	maxNames    = 10_000 // callers or procedures of one stream
	maxWorkers  = 100_000
	maxFaults   = 1000
	maxLanes    = 2_000_000 // streams times clients
)

const (
	defaultClients = 100
	defaultWarmup  = 5 * time.Second
)

var defaultZones = []virtual.Zone{{Name: "us/a"}, {Name: "us/b"}, {Name: "eu/a"}, {Name: "eu/b"}}

//go:embed scenarios/*.yaml
var builtIn embed.FS

// BuiltIn returns the names of the standard scenarios.
func BuiltIn() []string {
	files, _ := fs.Glob(builtIn, "scenarios/*.yaml") // fails only on a bad pattern
	for i, f := range files {
		files[i] = nameOf(f)
	}
	return files
}

// Source returns the file of a standard scenario.
func Source(name string) ([]byte, error) {
	data, err := builtIn.ReadFile("scenarios/" + strings.ToLower(name) + ".yaml")
	if err != nil {
		return nil, fmt.Errorf("%q is not a standard scenario (%s)", name, strings.Join(BuiltIn(), ", "))
	}
	return data, nil
}

func nameOf(path string) string { return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) }

// Load reads a standard scenario by its name, or else a file.
func Load(name string) (*Scenario, error) {
	var reader yamlfile.Reader
	var s *Scenario
	document := func(n yamlfile.Node) {
		if s != nil {
			n.Problemf("a second scenario; give one at a time")
			return
		}
		s = readScenario(n, name)
	}
	if data, err := Source(name); err == nil {
		reader.Parse(name, data, document)
	} else if info, err := os.Stat(name); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%q is a folder; give one scenario file", name)
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%q is neither a file nor a standard scenario (%s)", name, strings.Join(BuiltIn(), ", "))
	} else {
		reader.Load(name, document)
	}
	if err := reader.Err(); err != nil {
		return nil, err
	}
	return s, nil
}

func readScenario(n yamlfile.Node, path string) *Scenario {
	s := &Scenario{Name: nameOf(path), Network: virtual.HealthyNetwork}
	f, ok := n.Fields("about", "duration", "warmup", "limit", "shed", "rules", "unaligned", "clients", "zones", "replicas", "shards", "network", "traffic", "faults")
	if !ok {
		return s
	}
	s.About, _ = f.Get("about").Text()
	if limit, ok := f.Need("limit").Rate(); ok && limit < 1 {
		f.Get("limit").Problemf("the limit must be at least 1 a second")
	} else {
		s.Limit = limit
	}
	shed, _ := f.Get("shed").Choice(string(schema.ShedEqual), string(schema.ShedFair))
	s.Shed = schema.Shed(shed)
	if s.Rules = readRules(f.Get("rules"), filepath.Dir(path)); s.Rules != nil && shed != "" {
		f.Get("shed").Problemf("with a rule file, set this in its rules")
	}
	s.Unaligned = yes(f.Get("unaligned"))
	s.Layout = virtual.Layout{
		Zones:    readZones(f.Get("zones")),
		Replicas: count(f.Get("replicas"), 1, 1, maxReplicas),
		Shards:   count(f.Get("shards"), 1, 1, maxReplicas),
	}
	s.SetClients(count(f.Get("clients"), defaultClients, len(s.Layout.Zones), MaxClients))
	readNetwork(f.Get("network"), &s.Network)

	streams, ok := f.Need("traffic").List()
	if ok && (len(streams) == 0 || len(streams) > maxStreams) {
		f.Get("traffic").Problemf("%d streams; want from 1 to %d", len(streams), maxStreams)
		return s
	}
	s.Warmup = duration(f.Get("warmup"), defaultWarmup).Truncate(time.Second)
	if f.Get("duration").Present() {
		s.Duration = duration(f.Get("duration"), MaxDuration).Truncate(time.Second)
	}
	peak, longest, shaped := 0.0, 0, false
	for i, item := range streams {
		stream := s.readStream(item, filepath.Dir(path), i)
		s.Traffic = append(s.Traffic, stream)
		peak, longest = peak+stream.peak(), max(longest, len(stream.Counts))
		shaped = shaped || stream.Shape != nil || stream.Batch > 0 || stream.Workers > 0
	}
	if peak > MaxRate {
		f.Get("traffic").Problemf("the streams peak at %.0f a second; the most is %d", peak, MaxRate)
	}
	switch {
	case f.Get("duration").Present():
		n.Check(s.checkSize())
	case longest > 0:
		s.Duration = time.Duration(longest) * time.Second
		n.Check(s.checkSize())
	case shaped:
		f.Need("duration")
	}
	faults, _ := f.Get("faults").List()
	if len(faults) > maxFaults {
		f.Get("faults").Problemf("%d faults; the most is %d", len(faults), maxFaults)
		return s
	}
	for _, item := range faults {
		s.Faults = append(s.Faults, s.readFault(item))
	}
	return s
}

// beside returns the file that a scenario in dir means by path.
func beside(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// readRules takes the path of a rule file, or its text as a block of lines.
func readRules(n yamlfile.Node, dir string) []schema.Rule {
	text, ok := n.Text()
	if !ok {
		return nil
	}
	var sets []schema.RuleSet
	var err error
	name := text
	if strings.Contains(text, "\n") {
		name = "this block"
		sets, err = parseRuleBlock(n.Position(), text)
	} else {
		sets, err = schema.LoadRules(beside(dir, text))
	}
	if !n.Check(err) {
		return nil
	}
	if len(sets) != 1 {
		n.Problemf("%s has rules for %d services; a scenario runs one", name, len(sets))
		return nil
	}
	for _, r := range sets[0].Rules {
		if r.Quota != nil {
			n.Problemf("the rule %q is a quota, and the simulator runs only limits; leave it out, or try it with grl replay", r.Name)
		}
	}
	return sets[0].Rules
}

// parseRuleBlock pads the block that follows position, a file:line, so that its
// problems name the lines of the scenario's file.
func parseRuleBlock(position, text string) ([]schema.RuleSet, error) {
	colon := strings.LastIndex(position, ":")
	line, _ := strconv.Atoi(position[colon+1:])
	return schema.ParseRules(position[:max(colon, 0)], []byte(strings.Repeat("\n", line)+text))
}

func readZones(n yamlfile.Node) []virtual.Zone {
	items, _ := n.List()
	var zones []virtual.Zone
	for _, item := range items {
		text, ok := item.Name()
		if !ok {
			continue
		}
		name, err := schema.ParseZone(text)
		switch {
		case !item.Check(err):
		case slices.Contains(zones, virtual.Zone{Name: name}):
			item.Problemf("zone %s is listed twice", name)
		case len(zones) == maxZones:
			item.Problemf("more than %d zones", maxZones)
			return zones
		default:
			zones = append(zones, virtual.Zone{Name: name})
		}
	}
	if len(zones) == 0 {
		return defaultZones
	}
	return zones
}

func readNetwork(n yamlfile.Node, net *virtual.Network) {
	f, ok := n.Fields("delay", "jitter", "region_delay", "server_cost", "loss", "duplicates")
	if !ok {
		return
	}
	net.Delay = duration(f.Get("delay"), net.Delay)
	net.Jitter = duration(f.Get("jitter"), net.Jitter)
	net.RegionDelay = duration(f.Get("region_delay"), net.RegionDelay)
	net.ServerCost = duration(f.Get("server_cost"), net.ServerCost)
	net.Loss, net.Duplicates = share(f.Get("loss")), share(f.Get("duplicates"))
}

func (s *Scenario) readPlace(n yamlfile.Node) schema.Place {
	text, ok := n.Name()
	if !ok {
		return ""
	}
	place, err := schema.ParsePlace(text)
	if n.Check(err) && !slices.ContainsFunc(s.Layout.Zones, func(z virtual.Zone) bool { return schema.Places{place}.Contains(z.Name) }) {
		n.Problemf("%s is not among the scenario's zones or regions", place)
	}
	return place
}
