package status

import (
	"slices"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

var clientFaults = []struct {
	wire.Fault
	text string
}{
	{wire.FailingOpen, "receive no ratios, and are failing open; check that their NATS user may subscribe to them"},
	{wire.IgnoringPasses, "ignore the passes that they are sent, so requests are counted twice; check their keys and clocks"},
	{wire.Untracked, "have no room for more services, and admit those uncounted"},
	{wire.QuotaOffline, "get no answer about quotas, so each holds them on its own count"},
	{wire.ForgettingKeys, "are forgetting quotas' counts that only they had, so those keys start afresh"},
}

// diagnoseClients says what a zone's clients tell its aggregators. explained are
// the faults whose cause has been named already.
func (o *observations) diagnoseClients(s *Status, zone schema.Zone, explained wire.Fault) {
	var faults wire.Fault
	var skew Seconds
	for _, r := range o.roles {
		if i := slices.IndexFunc(r.Zones, func(z ZoneReport) bool { return z.Zone == zone }); i >= 0 {
			faults, skew = faults|r.Zones[i].Faults, max(skew, r.Zones[i].Skew)
		}
	}
	for _, f := range clientFaults {
		if faults&^explained&f.Fault != 0 {
			s.problem(clientsInTrouble, "zone %s has clients that %s", zone, f.text)
		}
	}
	if skew > 0 {
		s.problem(wrongClock, "zone %s has a client whose clock is %v from its aggregator's, so history may file its counts under the wrong time", zone, skew)
	}
}
