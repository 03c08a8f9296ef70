//go:build !soak

package integration

import "time"

const (
	drillKills           = 50
	drillRandomCuts      = 1 // at each operation, beside the three that are not random
	drillCutsAfterFaults = false
	drillTimeout         = 5 * time.Minute
)
