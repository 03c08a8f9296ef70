//go:build soak

package integration

import (
	"testing"
	"time"
)

const (
	drillKills           = 1000
	drillRandomCuts      = 8
	drillCutsAfterFaults = 4 // before that many of the operations that succeed after a fault
	drillTimeout         = 2 * time.Hour
)

func drillsLeftToSoak() []string { return nil }

// The steps that tidy up after a failure fail too.
func TestEveryDiskOperationFailsForAWhile(t *testing.T) {
	t.Parallel()
	eachDrill(t, func(r *drillRig) {
		r.failEach(drillFault{name: "began to fail", hits: anyDiskOperation, lasting: true})
	})
}
