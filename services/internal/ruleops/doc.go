// Package ruleops is what people do with rules: change them, preview a change
// on current traffic, have them explained, list them and write them as YAML. The
// commands and the console both call it, so that they agree.
//
// An [Editor] makes a [Change], or in a dry run only plans it. [Change.Predict]
// then adds its effect on the traffic that the caller has heard, so no write
// waits for a preview.
package ruleops
