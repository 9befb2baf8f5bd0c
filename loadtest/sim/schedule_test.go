package sim

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/grl/grl/loadtest/internal/virtual"
	"github.com/grl/grl/schema/pace"
)

const (
	scheduleLimit = 1000
	// After each repair the limit has backWithin to return, and is then watched.
	backWithin, watchedFor = 5 * time.Second, 3 * time.Second
	// A ratio that drops lives this long, and a client takes a look to notice.
	ratioLife = 5*time.Second + Bin
)

// A schedule is a small fleet and what goes wrong in it, drawn from a seed. It
// is kept as the text of a scenario file, so what fails is what gets printed.
type schedule struct {
	*rand.Rand
	seed     uint64
	fleet    string
	places   []string
	faults   []string
	episodes []episode
	// overload is a rate well over the limit.
	overload int
	end      time.Duration
}

// An episode lasts from its first fault to its last repair.
type episode struct {
	from, to   time.Duration
	oneReplica bool
	// noRatios, if set, is when the last ratio must have expired.
	noRatios time.Duration
}

func pick[T any](s *schedule, from ...T) T { return from[s.IntN(len(from))] }

func (s *schedule) between(least, most time.Duration) time.Duration {
	return (least + time.Duration(s.Int64N(int64(most-least)))).Truncate(time.Millisecond)
}

func newSchedule(seed uint64) *schedule {
	s := &schedule{Rand: rand.New(rand.NewPCG(seed, 0)), seed: seed, end: 3 * time.Second}
	zones := pick(s, []string{"us/a", "eu/a"}, []string{"us/a", "us/b", "eu/a"})
	s.places = append([]string{"us", "eu"}, zones...)
	s.overload = scheduleLimit * pick(s, 3, 4, 6) / 2
	s.fleet = fmt.Sprintf("zones: [%s]\nclients: %d\nreplicas: 2\nshards: %d\nnetwork: {jitter: %s, region_delay: %s, duplicates: %s}",
		strings.Join(zones, ", "), len(zones)+s.IntN(3), pick(s, 1, 1, 2), pick(s, "1ms", "20ms"), pick(s, "30ms", "130ms"), pick(s, "0%", "2%"))
	for range 2 {
		e := episode{from: s.end + s.between(0, time.Second)}
		pick(s, s.loseReplica, s.loseReplica, s.loseTier, s.storm, s.storm, s.storm)(&e)
		s.episodes = append(s.episodes, e)
		s.end = e.to + backWithin + watchedFor
	}
	return s
}

func (s *schedule) add(e *episode, at, length time.Duration, format string, args ...any) {
	s.faults = append(s.faults, fmt.Sprintf("  - {do: %s, at: %v, for: %v}\n", fmt.Sprintf(format, args...), at, length))
	e.to = max(e.to, at+length)
}

// length is mostly near the loop's own timeouts, and at times past the longest.
func (s *schedule) length() time.Duration {
	if s.IntN(200) == 0 {
		return pace.Forget + s.between(0, 15*time.Second)
	}
	return s.between(100*time.Millisecond, pick(s, 3*time.Second, 9*time.Second))
}

// victims returns a role, and perhaps a place that it can be in.
func (s *schedule) victims(roles ...virtual.Role) string {
	role, places := pick(s, roles...), s.places
	if role == virtual.Controller {
		places = places[:2]
	}
	return fmt.Sprintf("role: %s%s", role, pick(s, "", ", where: "+pick(s, places...)))
}

func (s *schedule) loseReplica(e *episode) {
	e.oneReplica = true
	s.add(e, e.from, s.between(100*time.Millisecond, 8*time.Second), "%s, %s, replica: %d",
		pick(s, Kill, Freeze, Stall), s.victims(virtual.Aggregator, virtual.Controller), 1+s.IntN(2))
}

// loseTier leaves no client a source of ratios.
func (s *schedule) loseTier(e *episode) {
	e.noRatios = e.from + ratioLife
	fault := string(Outage)
	if role := pick(s, "", virtual.Aggregator, virtual.Controller); role != "" {
		fault = fmt.Sprintf("%s, role: %s", pick(s, Kill, Freeze, Stall), role)
		if role == virtual.Aggregator {
			e.noRatios += pace.Hold // for which controllers believe the last totals
		}
	}
	s.add(e, e.from, e.noRatios-e.from+s.between(time.Second/2, 2*time.Second), "%s", fault)
}

// storm is up to four faults of any kind, which overlap.
func (s *schedule) storm(e *episode) {
	for range 1 + s.IntN(4) {
		victims := s.victims(virtual.Client, virtual.Aggregator, virtual.Controller) + pick(s, "", ", replica: 1", ", replica: 2")
		s.add(e, e.from+s.between(0, 2*time.Second), s.length(), "%s", pick(s,
			"kill, "+victims, "freeze, "+victims, "stall, "+victims,
			fmt.Sprintf("loss, %s, by: %d%%", victims, 5+s.IntN(60)),
			fmt.Sprintf("delay, %s, by: %v", victims, s.between(50*time.Millisecond, 3*time.Second)),
			fmt.Sprintf("skew, %s, by: %s", victims, pick(s, "1m", "-1m", "1500ms", "-24h")),
			"partition, where: "+pick(s, s.places...),
			"outage"+pick(s, "", ", where: "+pick(s, s.places...))))
	}
}

// file returns the scenario with steady traffic at a rate.
func (s *schedule) file(rate int) string {
	return fmt.Sprintf("about: fault schedule %d\nduration: %v\nwarmup: 3s\nlimit: %d\n%s\ntraffic: [{rate: %d}]\nfaults:\n%s",
		s.seed, s.end.Truncate(time.Second)+2*time.Second, scheduleLimit, s.fleet, rate, strings.Join(s.faults, ""))
}
