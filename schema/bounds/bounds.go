// Package bounds holds the sizes that schema checks and that writers of rules
// must stay within. They are not in schema, where their values would be promised.
package bounds

// MaxRules is the most rules that one service may have, from all sources.
const MaxRules = 1000

// MaxRuleNameLen is the longest name of a rule, in bytes.
const MaxRuleNameLen = 128
