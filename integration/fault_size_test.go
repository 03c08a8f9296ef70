//go:build !soak

package integration

import "time"

const (
	drillKills           = 50
	drillRandomCuts      = 1 // at each operation, beside the three that are not random
	drillCutsAfterFaults = 0
	drillTimeout         = 5 * time.Minute
)

// drillsLeftToSoak meet kills and power cuts here, but not the failure of each operation.
func drillsLeftToSoak() []string {
	return []string{"first start", "rewind and discard", "fork", "compact"}
}
