package status

import (
	"fmt"
	"slices"

	"github.com/grl/grl/schema"
)

// nearBound is also the threshold of the alert GRLQuotaKeysNearBound.
const nearBound = 0.9

// quotaTroubles reads from a role's metrics why quotas are not exact, or soon may not be.
func quotaTroubles(metrics map[string]float64) (troubles []string) {
	const remedy = "look for a flood of one-off keys, or raise --max-quota-keys"
	if used := metrics["grl_controller_quota_keys_used_ratio"]; used >= 1 {
		troubles = append(troubles, "quotas have reached their bound on keys, so each client counts new keys by itself; "+remedy)
	} else if used >= nearBound {
		troubles = append(troubles, fmt.Sprintf("quotas have used %d%% of their bound on keys; %s", int(100*used), remedy))
	}
	if metrics["grl_controller_quota_store_unreachable"] > 0 {
		troubles = append(troubles, "the quotas' counters in JetStream cannot be reached, so each client holds quotas on its own count")
	}
	if metrics["grl_quota_offline"] > 0 {
		troubles = append(troubles, "its calls about quotas go unanswered, so it holds them on its own count")
	}
	return troubles
}

// diagnoseOldControllers finds those of release 1, which load the rules that they know and say nothing of the rest.
func (o *observations) diagnoseOldControllers(s *Status) {
	for _, r := range o.roles {
		_, loads := r.Metrics["grl_controller_rules"]
		if _, counts := r.Metrics["grl_controller_quota_keys"]; counts || !loads {
			continue
		}
		for _, rules := range o.rules.services {
			if slices.ContainsFunc(rules, func(r schema.Rule) bool { return r.Quota != nil || len(r.Except) > 0 }) {
				s.problem(roleInTrouble, "%s is too old to enforce quotas, or rules with exceptions; upgrade it", who(r.Name, r.Place, r.Host))
				break
			}
		}
	}
}
