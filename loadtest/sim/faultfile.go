package sim

import (
	"slices"
	"strings"

	"github.com/grl/grl/loadtest/internal/virtual"
	"github.com/grl/grl/schema/yamlfile"
)

func (s *Scenario) readFault(n yamlfile.Node) (fault Fault) {
	f, ok := n.Fields("do", "at", "for", "role", "where", "replica", "by")
	if !ok {
		return fault
	}
	kind, _ := f.Need("do").Choice(string(Kill), string(Stop), string(Freeze), string(Stall), string(Loss), string(Delay), string(Skew), string(Partition), string(Outage))
	role, _ := f.Get("role").Choice(string(virtual.Client), string(virtual.Aggregator), string(virtual.Controller))
	fault = Fault{
		Kind: FaultKind(kind), Role: virtual.Role(role), Where: s.readPlace(f.Get("where")),
		At: duration(f.Need("at"), 0), For: duration(f.Get("for"), 0),
		Replica: count(f.Get("replica"), 0, 1, MaxClients),
	}
	switch fault.Kind {
	case Skew:
		fault.By, _ = signedDuration(f.Need("by"))
	case Delay:
		fault.By = duration(f.Need("by"), 0)
	case Loss:
		fault.Share = share(f.Need("by"))
	case Partition:
		f.Need("where")
	case Kill, Stop, Freeze, Stall, Outage:
	}
	if !slices.Contains([]FaultKind{"", Skew, Delay, Loss}, fault.Kind) && f.Get("by").Present() {
		f.Get("by").Problemf("only skew, delay and loss take this; to say how long a fault lasts, write for")
	}
	if (fault.Kind == Partition || fault.Kind == Outage) && (fault.Role != "" || fault.Replica != 0) {
		n.Problemf("%s strikes a whole place, and takes no role or replica", fault.Kind)
	}
	// A fault that strikes nothing would pass for one that does no harm.
	if fault.Role != "" && fault.Role != virtual.Client && fault.Replica > s.Layout.Replicas {
		f.Get("replica").Problemf("there is no %s %d; set replicas", fault.Role, fault.Replica)
	}
	if fault.Role == virtual.Controller && strings.Contains(string(fault.Where), "/") {
		f.Get("where").Problemf("controllers belong to a region, and %s is a zone", fault.Where)
	}
	return fault
}
