// Package schema carries the JSON Schema of rule files into the binary.
package schema

import _ "embed"

// Rules describes one document of a rule file.
//
//go:embed rules.schema.json
var Rules string
