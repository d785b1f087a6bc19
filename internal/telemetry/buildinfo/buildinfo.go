// Package buildinfo tells which build of Shingle is running.
package buildinfo

import "runtime/debug"

// Version returns the version that Go stamped on the binary.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return "(unknown)"
}
