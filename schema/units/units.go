// Package units reads the rates, durations and times that people type. Every
// flag, file and form reads them here, so a spelling that works in one works in
// all. Each caller checks its own range.
//
// It is not offered to other programs.
package units

import "strings"

// plain puts text in lower case, with one ordinary space between its words.
func plain(text string) string { return strings.Join(strings.Fields(strings.ToLower(text)), " ") }
