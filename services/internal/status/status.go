// Package status lets roles announce themselves as NATS services, and surveys
// them: it joins their answers with the loop's messages, JetStream and the
// servers' own monitoring, and says what is wrong. It is not offered to other
// programs.
package status

import (
	"math"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/live"
)

// A Status is what one survey found.
type Status struct {
	Time time.Time `json:"time"`
	// Problems is empty if all is well. Notes say what was not checked, or is
	// odd but harmless. Both may quote names from anywhere.
	Problems []string `json:"problems"`
	Notes    []string `json:"notes"`
	// Kinds has the kind of each problem.
	Kinds []Kind `json:"problem_kinds"`

	Zones []Zone `json:"zones"`
	// Limited has the most dropped first, then shadow rules, up to maxLimited.
	Limited []live.Limited `json:"limited"`
	Roles   []Role         `json:"roles"`
	Archive []Backlog      `json:"archive"`
	Servers []Server       `json:"servers"`
}

// Seconds is a length of time, to the millisecond.
type Seconds float64

// In returns d in Seconds.
func In(d time.Duration) Seconds { return Seconds(math.Round(d.Seconds()*1e3) / 1e3) }

// Duration undoes In.
func (s Seconds) Duration() time.Duration { return time.Duration(float64(s) * float64(time.Second)) }

// String rounds s for people.
func (s Seconds) String() string {
	if s < 10 {
		return s.Duration().Round(100 * time.Millisecond).String()
	}
	return s.Duration().Round(time.Second).String()
}

// A Zone is the loop in one zone.
type Zone struct {
	Name     schema.Zone `json:"zone"`
	Clients  int         `json:"clients"`
	Services int         `json:"services"`
	// Aggregators and Controllers count those that answered and serve the zone.
	Aggregators int `json:"aggregators"`
	Controllers int `json:"controllers"`
	// Shards is how many of the 64 some aggregator sums.
	Shards int `json:"shards"`
	// Offered, Dropped and ShadowDropped are in requests a second.
	Offered       float64 `json:"offered"`
	Dropped       float64 `json:"dropped"`
	ShadowDropped float64 `json:"shadow_dropped"`
	// TotalsAge and RatiosAge are of the newest message, or nil if there is none.
	TotalsAge *Seconds `json:"totals_age_seconds"`
	RatiosAge *Seconds `json:"ratios_age_seconds"`
	// ArchiveLag is how long the zone's oldest unread record has waited. It is
	// nil if the archive stream has no reader.
	ArchiveLag *Seconds `json:"archive_lag_seconds"`
}

// A Role is one running role, as it describes itself.
type Role struct {
	// Name is the kind of role, such as aggregator.
	Name    string    `json:"role"`
	ID      string    `json:"id"`
	Host    string    `json:"host"`
	Version string    `json:"version"`
	Started time.Time `json:"started"`
	Report
}

// A Report is the data in a role's stats. Fields are only ever added.
type Report struct {
	// Place is the region or zone that the role serves, or empty for all.
	Place schema.Place `json:"place,omitempty"`
	// NotReady is what /readyz says of the role, or empty if it is ready.
	NotReady string `json:"not_ready,omitempty"`
	// Troubles are faults that the role has now, and works on through.
	Troubles []string `json:"troubles,omitempty"`
	// Shards has a bit for each shard that an aggregator sums, and Zones what it hears.
	Shards uint64       `json:"shards,omitempty,string"`
	Zones  []ZoneReport `json:"zones,omitempty"`
	// Reads is the role's consumer of the archive stream, if it has one.
	Reads string `json:"reads,omitempty"`
	// Metrics has the role's Prometheus series, summed over services and buckets.
	Metrics map[string]float64 `json:"metrics,omitempty"`
	// Clock is the role's time as it answers.
	Clock time.Time `json:"clock,omitzero"`
	// Archives is set by an aggregator that keeps an archive.
	Archives bool `json:"archives,omitempty"`
	// An aggregator misses clients, and a controller the other two.
	LostClients  []LostClients `json:"lost_clients,omitempty"`
	LostReplicas []LostReplica `json:"lost_replicas,omitempty"`
	LostRegions  []string      `json:"lost_regions,omitempty"`
}

// A ZoneReport is what one aggregator hears of one zone.
type ZoneReport struct {
	Zone    schema.Zone `json:"zone"`
	Clients int         `json:"clients"`
	// RatiosAge covers the heartbeats that a short survey would miss.
	RatiosAge *Seconds `json:"ratios_age_seconds,omitempty"`
	// HeardFor is how long its oldest client has been reporting.
	HeardFor Seconds `json:"heard_for_seconds,omitempty"`
	// Faults are those of any client, and Skew is of the worst clock, if that is over MaxSkew.
	Faults wire.Fault `json:"faults,omitempty"`
	Skew   Seconds    `json:"skew_seconds,omitempty"`
}

// Trouble adds each error that is not nil to the Troubles.
func (r *Report) Trouble(errs ...error) {
	for _, err := range errs {
		if err != nil {
			r.Troubles = append(r.Troubles, err.Error())
		}
	}
}

// A Backlog is how far one reader is behind in the archive stream.
type Backlog struct {
	Reader  string  `json:"reader"`
	Waiting uint64  `json:"waiting_records"`
	Lag     Seconds `json:"lag_seconds"`
	// Lost counts records that the stream discarded since the reader last read.
	Lost uint64 `json:"lost_records"`
}

// A Server is a NATS server, as its monitoring pages describe it.
type Server struct {
	Monitor     string `json:"monitor"`
	Name        string `json:"name"`
	Version     string `json:"version"`
	Connections int    `json:"connections"`
	// SlowConsumers counts all since the server started. Slow names those that
	// are behind now, or were cut off in the last minute.
	SlowConsumers int64    `json:"slow_consumers"`
	Slow          []string `json:"slow_now"`
	// JetStream is nil if the server has none.
	JetStream *Storage `json:"jetstream"`
}

// Storage is a server's JetStream disk, in bytes.
type Storage struct {
	Used  int64 `json:"used_bytes"`
	Limit int64 `json:"limit_bytes"`
}
