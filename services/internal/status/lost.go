package status

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/retry"
)

const (
	// LostFor is how long a client, a replica or a region that fell silent is missed.
	// Nothing tells one that was killed from one that is cut off and admits everything.
	LostFor = 24 * time.Hour
	// Fleets lose a host now and then, so the loss of some clients is a problem for
	// less long, and only if they were one in this many.
	someLostFor = time.Hour
	someLostOf  = 10

	forgetBody = "forget-lost"
	ifMeant    = "If that was meant, run grl status --forget-lost"
)

// LostClients are those of one service and zone that fell silent without closing.
type LostClients struct {
	Zone    schema.Zone `json:"zone"`
	Service string      `json:"service"`
	// Lost have not been replaced, and Had is how many the zone had with them.
	Lost int     `json:"lost"`
	Had  int     `json:"had"`
	Age  Seconds `json:"age_seconds"`
}

// Serious reports whether the loss is a problem, and not just a note.
func (l LostClients) Serious() bool {
	return l.Lost >= l.Had || l.Lost*someLostOf >= l.Had && l.Age.Duration() < someLostFor
}

// A LostReplica is a role that stopped beating without leaving.
type LostReplica struct {
	Beat
	Age Seconds `json:"age_seconds"`
}

// ForgetLost tells the roles that what they miss is gone for good.
func ForgetLost(ctx context.Context, nc *nats.Conn) error {
	const toAct = 250 * time.Millisecond
	for _, role := range []string{aggregator, controller} {
		if err := nc.Publish(statusSubject(role), []byte(forgetBody)); err != nil {
			return err
		}
	}
	if err := nc.Flush(); err != nil {
		return err
	}
	retry.Pause(ctx, toAct)
	return ctx.Err()
}

// OnForgetLost returns the subject and handler by which every replica of a role hears ForgetLost.
func OnForgetLost(role string, forget func()) (string, nats.MsgHandler) {
	return statusSubject(role), func(msg *nats.Msg) {
		if string(msg.Data) == forgetBody {
			forget()
		}
	}
}

// lostClients adds up the shards of a zone, and believes the replica that misses most.
func (o *observations) lostClients() []LostClients {
	type stream struct {
		zone    schema.Zone
		service string
	}
	sums, byShards := map[stream]LostClients{}, map[stream]map[uint64]int{}
	for _, r := range o.roles {
		for _, l := range r.LostClients {
			key := stream{l.Zone, l.Service}
			if byShards[key] == nil {
				sums[key], byShards[key] = l, map[uint64]int{}
			} else {
				sum := sums[key]
				sum.Lost += max(0, l.Lost-byShards[key][r.Shards])
				sum.Had, sum.Age = max(sum.Had, l.Had), max(sum.Age, l.Age)
				sums[key] = sum
			}
			byShards[key][r.Shards] = max(byShards[key][r.Shards], l.Lost)
		}
	}
	// The totals know of a replacement on another shard, or one that has just come.
	for _, service := range o.services {
		for _, z := range service.Zones {
			key := stream{z.Name, service.Name}
			if l, known := sums[key]; known {
				l.Lost = min(l.Lost, l.Had-z.Clients)
				sums[key] = l
			}
		}
	}
	maps.DeleteFunc(sums, func(_ stream, l LostClients) bool { return l.Lost <= 0 })
	return slices.SortedFunc(maps.Values(sums), func(a, b LostClients) int {
		return cmp.Or(cmp.Compare(a.Zone, b.Zone), cmp.Compare(a.Service, b.Service))
	})
}

func (o *observations) diagnoseLost(s *Status) {
	for _, l := range o.lostClients() {
		which := fmt.Sprintf("%d of its %d clients", l.Lost, l.Had)
		if l.Had == 1 {
			which = "its only client"
		}
		text := fmt.Sprintf("zone %s lost %s of %s %v ago: killed, or cut off from NATS and admitting everything", l.Zone, which, l.Service, l.Age)
		if l.Serious() {
			s.problem(clientsLost, "%s. %s", text, ifMeant)
		} else {
			s.note("%s", text)
		}
	}
	// Each controller misses the same ones.
	replicas, regions := map[string]bool{}, map[string]bool{}
	for _, r := range o.roles {
		for _, l := range r.LostReplicas {
			if !replicas[l.ID] {
				replicas[l.ID] = true
				s.problem(replicaLost, "%s was lost %v ago, and no replica has taken its place. %s", who(l.Role, l.Place, l.Host), l.Age, ifMeant)
			}
		}
		for _, region := range r.LostRegions {
			if text := fmt.Sprintf("region %s no longer hears region %s", r.Place, region); !regions[text] {
				regions[text] = true
				s.problem(regionLost, "%s, so each may admit a whole global limit. %s", text, ifMeant)
			}
		}
	}
}
