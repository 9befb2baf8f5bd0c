// Package bounds holds the sizes that schema checks and that writers of rules
// must stay within. They are not in schema, where their values would be promised.
package bounds

// MaxRules is the most rules that one service may have, from rule files and the
// configurator together.
const MaxRules = 1000

// MaxThrottles is how many throttles a service has room for beyond MaxRules.
const MaxThrottles = 100

// MaxRuleNameLen is the longest name of a rule, in bytes.
const MaxRuleNameLen = 128
