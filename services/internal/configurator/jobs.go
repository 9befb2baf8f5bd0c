package configurator

import (
	"context"
	"slices"
	"time"

	"github.com/grl/grl/services/internal/configurator/limits"
	"github.com/grl/grl/services/internal/usage"
	"github.com/grl/grl/streams/rulestore"
)

// A job is told from an attack by the clock: its bursts are short and alike, and
// start at even intervals that divide a day.
const (
	// It has run this often, and over this long.
	jobRuns = 3
	jobSpan = 2 * time.Hour
	// A run starts within jobDrift of its time, and has a peak and a length within
	// jobSpread times the latest's.
	jobDrift  = 2 * time.Minute
	jobSpread = 2
	// A run lasts at most a quarter of its period, and at most this long.
	longestRun = 2 * time.Hour
	// jobMemory holds the runs of a daily job.
	jobMemory = jobRuns*day + longestRun

	// forJob marks a limit that was raised to spare a job.
	forJob limits.Bound = "job"
)

var jobPeriods = []time.Duration{
	5 * time.Minute, 10 * time.Minute, 15 * time.Minute, 20 * time.Minute, 30 * time.Minute,
	time.Hour, 2 * time.Hour, 3 * time.Hour, 4 * time.Hour, 6 * time.Hour, 8 * time.Hour, 12 * time.Hour, day,
}

// A burst is a stretch of steps over the limit.
type burst struct {
	steps      []breach
	start, end time.Time
	peak       float64
	// blur is the length of its first step, which is longer in older history.
	blur time.Duration
}

func (b *burst) length() time.Duration { return b.end.Sub(b.start) }

func (b *burst) like(other *burst) bool {
	slack := 2 * max(b.blur, other.blur)
	return max(b.peak, other.peak) <= jobSpread*min(b.peak, other.peak) &&
		max(b.length(), other.length()) <= jobSpread*min(b.length(), other.length())+slack
}

func (r *rule) raisedForJob() bool {
	return r.State.Why.Bound == string(forJob) && r.State.Setback != nil && r.enforced()
}

// jobsFrom returns the start of the time in which the rule answers for its drops.
func (r *rule) jobsFrom(now time.Time) time.Time {
	return now.Add(-min(now.Sub(r.State.Since), jobMemory))
}

// dropped reports whether the rule dropped some of a step, and would again. A past
// schedule is not kept, so a step with drops is held against the coming one.
func (r *rule) dropped(point usage.Point, p placePoints, now time.Time) (breach, bool) {
	at := time.Unix(point.PeakTime, 0)
	if point.Dropped > 0 {
		at = nextSameTime(point.PeakTime, now)
	}
	b, over := breachOf(point, p.place, r.LimitAt(at))
	return b, over && point.PeakTime >= r.jobsFrom(now).Unix()
}

// mayDropAJob tells from coarse steps whether finer ones are worth reading.
func (r *rule) mayDropAJob(places []placePoints, now time.Time) bool {
	// A fixed limit is a person's number, and is meant to drop what is over it.
	if !r.enforced() || r.State.Accepted || !r.policy.Limits.NeedsHistory() {
		return false
	}
	steps := 0
	for _, p := range places {
		for _, point := range p.points {
			if _, over := r.dropped(point, p, now); over {
				steps++
			}
		}
	}
	return steps >= jobRuns
}

// spareJobs raises each rule that keeps dropping a job. The plan alone would take
// a week of drops to learn it.
func (p *planner) spareJobs(ctx context.Context, rules []*rule, seen catalogue) {
	requests, jobs := make([]request, len(rules)), make([][]burst, len(rules))
	for i, r := range rules {
		requests[i] = request{span{p.now.Add(-jobMemory), p.now, time.Minute}, seen.series(r.target), func(places []placePoints) {
			for _, place := range places {
				if runs := findJob(r.bursts(place, p.now), p.now); usualPeak(runs) > usualPeak(jobs[i]) {
					jobs[i] = runs
				}
			}
		}}
	}
	p.source.read(ctx, requests)

	var capped []string
	for i, r := range rules {
		if jobs[i] == nil {
			continue
		}
		s := &r.policy.Limits
		need := round(usualPeak(jobs[i]) * (1 + s.Headroom))
		if s.Ceiling > 0 && need > s.Ceiling {
			need, capped = s.Ceiling, append(capped, r.Name)
		}
		var steps []breach
		for _, run := range jobs[i] {
			steps = append(steps, run.steps...)
		}
		if h := harmOf(steps, time.Minute, p.now); h != nil && need > h.Limit {
			r.spare(need, p.blame(ctx, r, h, seen), p.now)
		}
	}
	p.note("the ceiling leaves too little room for a recurring job", capped)
}

// bursts returns those that did harm, in order.
func (r *rule) bursts(p placePoints, now time.Time) (all []burst) {
	for _, point := range p.points {
		step, over := r.dropped(point, p, now)
		if !over {
			continue
		}
		start, length := time.Unix(point.Time, 0), max(time.Minute, time.Duration(point.Seconds)*time.Second)
		if len(all) == 0 || start.Sub(all[len(all)-1].end) > time.Minute {
			all = append(all, burst{start: start, blur: length})
		}
		b := &all[len(all)-1]
		b.steps, b.end, b.peak = append(b.steps, step), start.Add(length), max(b.peak, point.Peak)
	}
	return slices.DeleteFunc(all, func(b burst) bool { return harmOf(b.steps, time.Minute, now) == nil })
}

// findJob returns the runs of the largest job that is still going, or nil.
func findJob(bursts []burst, now time.Time) (job []burst) {
	for i := range bursts {
		for _, period := range jobPeriods {
			if now.Sub(bursts[i].start) > period+jobSpan {
				continue
			}
			if runs := runsUpTo(bursts[:i+1], period); usualPeak(runs) > usualPeak(job) {
				job = runs
			}
		}
	}
	return job
}

// runsUpTo returns the runs, latest first, of a job that ends with the last burst.
// It returns nil if there is none with that period.
func runsUpTo(bursts []burst, period time.Duration) (runs []burst) {
	last := &bursts[len(bursts)-1]
	// A run may touch two steps however short it is.
	if last.length()-last.blur > min(period/4, longestRun) {
		return nil
	}
	strays, due := 0, last.start
	for _, b := range slices.Backward(bursts) {
		drift := max(jobDrift, b.blur, last.blur)
		if b.start.Before(due.Add(-drift)) {
			break
		}
		if !b.like(last) {
			continue
		}
		if b.start.After(due.Add(drift)) {
			strays++
			continue
		}
		runs, due = append(runs, b), due.Add(-period)
		// Among other bursts some keep time by chance, the more so the closer they are.
		needed := max(jobRuns, int(jobSpan/period)+1)
		if strays > 0 && period < day {
			needed *= 2
		}
		if len(runs) >= needed && strays < len(runs) {
			return runs
		}
	}
	return nil
}

// usualPeak is the median, so that an attack during one run adds nothing.
func usualPeak(runs []burst) float64 {
	if len(runs) == 0 {
		return 0
	}
	peaks := make([]float64, len(runs))
	for i := range runs {
		peaks[i] = runs[i].peak
	}
	slices.Sort(peaks)
	return peaks[(len(peaks)-1)/2]
}

// spare raises the limit, and holds it as a rollback does. The usual limit stays, so
// the raise ends with the hold unless the plan has learnt the job by then.
func (r *rule) spare(need float64, setback *rulestore.Setback, now time.Time) {
	s := r.State
	why := s.Why
	why.Bound, setback.Rollback = string(forJob), true
	r.set(atLeast(r.setting(), &limits.Setting{Limit: need}), why)
	s.Since, s.Setback = now, setback
	r.recordChange(Raise, r.setbackSentence(setback))
	r.changes[len(r.changes)-1].sparesJob = true
}
