// Package controller turns totals and rules into allowances and drop ratios.
// Core is the pure tier, and Service runs it on NATS.
//
// # The model
//
// A rule has budgets: one for each place that its scope tells apart, and for each
// name if it has per. A budget stands for a token bucket that fills at the limit
// and holds a second's worth. Its requests fall into groups, one for each tier of
// priority and, under fair shedding, for each caller. Most budgets have one group.
//
// Clients count each group, and aggregators sum the counts by zone. An evaluation
// of a service then takes these steps:
//
//  1. Choose the totals to believe, among replicas and shards (wire.Replicas).
//  2. Take from each budget's bucket what clients say that they passed, and
//     decide whether the budget is over its limit (budget.go).
//  3. Divide the limit of such a budget among its groups (allocate.go), and give
//     an allowance to each group that must be cut (group.go).
//  4. Broadcast the allowances, and the drop ratios that follow from them for
//     each bucket and pattern (send.go, entries.go, patterns.go).
//
// A client earns the part of an allowance that its own demand was of the whole,
// and spends it as credit. One that sees only a few requests drops by a ratio.
//
// A budget is in one of three states:
//
//	        counts prove an overload
//	open ─────────────────────────────► over
//	  ▲                                 │  ▲
//	  │ the hold ends     demand falls  ▼  │ it is proven again
//	  └──────────────────────────────── held
//
// While it is open, only each client's ceiling acts. While it is held, credit lets
// known traffic through and caps a new burst, which no message could stop in time.
//
// # Invariants
//
//   - Only counts open a budget to drops: requests that fell within one second, or
//     a bucket that has stayed empty. A rate, which may be a dead client's, only
//     divides the limit.
//   - Clients' shares add up to one, because each uses the report that was summed.
//   - A debt lowers only the allowances of groups that are over their share.
//   - Budgets are independent. A client applies the rules in order, so what it
//     reports to a broad rule is what the narrow ones let through.
//   - Nothing here has to be stored. A new controller learns all from a second of
//     totals, and forgives the debts.
//
// A client that does not know the rules reports only buckets. An evaluation takes
// those through the rules itself, as the client's ratios would (ungrouped.go).
package controller
