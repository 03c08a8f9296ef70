//go:build soak

package integration

import "testing"

// The final check reads the history a second time, which is what takes this much memory.
func TestLimitOnAnArchiveAdmitsTheLargestHistory(t *testing.T) {
	l := newLimited(t, 3*giB)
	l.w.must(l.importArchive(limitArchive(1_500_000)))
}
