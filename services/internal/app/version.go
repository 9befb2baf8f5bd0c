package app

import "runtime/debug"

// Version returns the tag or commit that the Go tool stamped on this binary.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
