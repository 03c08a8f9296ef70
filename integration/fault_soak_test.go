//go:build soak

package integration

import (
	"testing"
	"time"
)

const (
	drillKills           = 1000
	drillRandomCuts      = 10
	drillCutsAfterFaults = true // before each operation that follows the fault
	drillTimeout         = 2 * time.Hour
)

// The steps that tidy up after a failure fail too.
func TestEveryDiskOperationFailsForAWhile(t *testing.T) {
	t.Parallel()
	eachDrill(t, func(r *drillRig) {
		r.failEach(drillFault{name: "began to fail", hits: anyDiskOperation, lasting: true})
	})
}
