package status

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
)

const (
	// BeatSubject is where roles say, each second, that they run.
	BeatSubject = "grl.survey.alive"
	// A role that has turned to another NATS server is heard again by then.
	lostAfter = 5 * time.Second

	maxMembers      = 10_000
	maxBeatBytes    = 1 << 10
	maxLostReported = 200
)

// A Job is what the replicas of a role have in common.
type Job struct {
	Role   string       `json:"role"`
	Place  schema.Place `json:"place,omitempty"`
	Shards uint64       `json:"shards,omitempty,string"`
}

// A Beat says that one run of a role goes on or, with Leaving, that it was told to stop.
type Beat struct {
	Job
	ID      string `json:"id"`
	Host    string `json:"host"`
	Leaving bool   `json:"leaving,omitempty"`
}

// NewBeat returns false for a role that nothing would miss.
func NewBeat(role string, r Report) (_ Beat, missed bool) {
	host, _ := os.Hostname() // Only a label.
	return Beat{Job: Job{role, r.Place, r.Shards}, ID: rand.Text()[:16], Host: host},
		slices.ContainsFunc(roleKinds, func(k roleKind) bool { return k.role == role && k.missed })
}

// Publish fails with NATS down, and the next beat tries again.
func (b Beat) Publish(nc *nats.Conn) error {
	data, err := json.Marshal(b)
	if err != nil {
		return err
	}
	return nc.Publish(BeatSubject, data)
}

// A Roster remembers the roles that beat, so as to miss one that stops without
// leaving. The zero value is empty, and it is safe for concurrent use.
type Roster struct {
	mu      sync.Mutex
	members map[string]*member
	// Beats have come without a gap from listening to heard.
	listening, heard, swept time.Time
}

type member struct {
	Beat
	first, heard   time.Time
	lost, replaces bool
}

// Hear handles a message on BeatSubject.
func (r *Roster) Hear(msg *nats.Msg) {
	var b Beat
	if len(msg.Data) <= maxBeatBytes && json.Unmarshal(msg.Data, &b) == nil && b.ID != "" {
		r.hear(time.Now(), b)
	}
}

func (r *Roster) hear(now time.Time, b Beat) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// The listener hears its own beats too, so a gap is its own outage, and proves nothing of others.
	if now.Sub(r.heard) > pace.Hold {
		r.listening = now
	}
	r.heard = now
	switch m := r.members[b.ID]; {
	case b.Leaving:
		delete(r.members, b.ID)
	case m != nil:
		m.heard, m.lost = now, false
	case r.members == nil:
		r.members = map[string]*member{}
		fallthrough
	case len(r.members) < maxMembers:
		r.members[b.ID] = &member{Beat: b, first: now, heard: now}
	}
	if now.Sub(r.swept) >= pace.Interval/2 {
		r.swept = now
		r.sweep(now)
	}
}

// sweep takes each replica that started after a lost one's last beat for its replacement.
func (r *Roster) sweep(now time.Time) {
	spares := map[Job][]*member{}
	for _, m := range r.members {
		m.lost = m.lost || min(now.Sub(m.heard), now.Sub(r.listening)) > lostAfter
		if !m.replaces {
			spares[m.Job] = append(spares[m.Job], m)
		}
	}
	maps.DeleteFunc(r.members, func(_ string, m *member) bool {
		if !m.lost {
			return false
		}
		for _, spare := range spares[m.Job] {
			if !spare.replaces && spare.first.After(m.heard) {
				spare.replaces = true
				return true
			}
		}
		return now.Sub(m.heard) > LostFor
	})
}

// Lost returns the replicas that have been neither heard again nor replaced.
func (r *Roster) Lost() (lost []LostReplica) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.members {
		if m.lost {
			lost = append(lost, LostReplica{m.Beat, In(r.heard.Sub(m.heard))})
		}
	}
	slices.SortFunc(lost, func(a, b LostReplica) int {
		return cmp.Or(cmp.Compare(a.Role, b.Role), cmp.Compare(a.Place, b.Place), cmp.Compare(a.ID, b.ID))
	})
	return lost[:min(len(lost), maxLostReported)]
}

// Forget gives up on the lost.
func (r *Roster) Forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.members, func(_ string, m *member) bool { return m.lost })
}
