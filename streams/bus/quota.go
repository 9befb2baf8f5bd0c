package bus

import (
	"strings"

	"github.com/grl/grl/schema"
)

const (
	// AnyController, in QuotaSubject, reaches one of the region's controllers.
	AnyController = "any"
	// Tools is the zone of the commands that read and clear counters. No real zone
	// has capitals, and every controller serves it.
	Tools schema.Zone = "GRL/tools"
)

// QuotaSubject is where clients take units. An empty place means all.
func QuotaSubject(place schema.Place, controller string) string {
	return subject("quota", place, controller)
}

// GrantsSubject is where a client hears the answers.
func GrantsSubject(zone schema.Zone, client string) string {
	return subject("grants", schema.Place(zone), client)
}

// CallerZone returns the zone of a subject that QuotaSubject covers.
func CallerZone(quotaSubject string) schema.Zone {
	tokens := strings.Split(quotaSubject, ".")
	return schema.Zone(tokens[2] + "/" + tokens[3])
}

// FreedSubject is where clients hear that a service's counter has units again.
func FreedSubject(service string) string { return "grl.freed." + Token(service) }

// SpentSubject is where a region tells the others its counts. An empty region means all.
func SpentSubject(region string) string { return "grl.spent." + orAll(region) }
