package status

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"
)

// The roles that a survey treats specially.
const (
	aggregator   = "aggregator"
	controller   = "controller"
	archiver     = "archiver"
	configurator = "configurator"
	history      = "history"
)

type roleKind struct {
	role, description string
	// numerous roles are never surveyed: a zone may have 20,000 proxies.
	numerous bool
	// missed roles beat, so that the loss of one is a problem.
	missed bool
}

// roleKinds lists the roles in the order of the loop.
var roleKinds = []roleKind{
	{role: "proxy", description: "Limits the requests to one service", numerous: true},
	{role: "gateway", description: "Decides requests for other proxies", missed: true},
	{role: aggregator, description: "Sums clients' counts into totals", missed: true},
	{role: controller, description: "Turns totals and rules into drop ratios", missed: true},
	{role: "rule files", description: "Applies rule files as they change"},
	{role: archiver, description: "Moves closed seconds to Kafka", missed: true},
	{role: history, description: "Stores past traffic", missed: true},
	{role: configurator, description: "Keeps generated rules right", missed: true},
	{role: "console", description: "Serves the console"},
}

const statusEndpoint = "status"

func token(role string) string         { return strings.ReplaceAll(role, " ", "-") }
func serviceName(role string) string   { return "grl-" + token(role) }
func statusSubject(role string) string { return "grl.status." + token(role) }

// Announce makes a role the NATS service grl-<role> until nc closes. It
// succeeds with NATS down. Each request for its stats, or on grl.status.<role>,
// calls report.
func Announce(nc *nats.Conn, role, version string, report func() Report) error {
	host, _ := os.Hostname() // Only a label.
	cfg := micro.Config{
		Name: serviceName(role), Version: semantic(version),
		Metadata:     map[string]string{"host": host, "version": version},
		StatsHandler: func(*micro.Endpoint) any { return report() },
	}
	if place := report().Place; place != "" {
		cfg.Metadata["place"] = string(place)
	}
	for _, k := range roleKinds {
		if k.role == role {
			cfg.Description = k.description
		}
	}
	service, err := micro.AddService(nc, cfg)
	if err != nil {
		return err
	}
	// The endpoint has a queue group, so one request is answered by one replica.
	return service.AddEndpoint(statusEndpoint, micro.HandlerFunc(func(req micro.Request) {
		if req.Reply() != "" {
			_ = req.RespondJSON(report()) // A failure shows in the endpoint's stats.
		}
	}), micro.WithEndpointSubject(statusSubject(role)))
}

var release = regexp.MustCompile(`^v?((?:(?:0|[1-9]\d*)\.){2}(?:0|[1-9]\d*))`)

// semantic returns the numbers of a version, since a service must have some.
// The whole of it goes in the metadata.
func semantic(version string) string {
	if m := release.FindStringSubmatch(version); m != nil {
		return m[1]
	}
	return "0.0.0"
}

// decodeRole reads the answer to a request for stats.
func decodeRole(role string, data []byte) (_ Role, ok bool) {
	var stats micro.Stats
	if json.Unmarshal(data, &stats) != nil || stats.Name != serviceName(role) {
		return Role{}, false
	}
	r := Role{Name: role, ID: stats.ID, Host: stats.Metadata["host"], Version: stats.Metadata["version"], Started: stats.Started}
	for _, e := range stats.Endpoints {
		if e != nil && e.Name == statusEndpoint {
			return r, json.Unmarshal(e.Data, &r.Report) == nil
		}
	}
	return Role{}, false
}
