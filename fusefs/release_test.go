package fusefs

import "testing"

func TestReleasesThatKeepAbsentNames(t *testing.T) {
	for release, want := range map[string]bool{
		"5.19.0": true, "6.1.0-28-amd64": true, "6.18.9": true, "7.2.0-rc7": true, "7.10": true, "8.0.1": true,
		"6.19.0": false, "7.0.0-14-generic": false, "7.1.3": false,
	} {
		if got := dropsAbsentNames(release); got != want {
			t.Errorf("dropsAbsentNames(%q) = %v", release, got)
		}
	}
}

func TestAbsenceIsNotCachedWhereItCannotBeDropped(t *testing.T) {
	real := cachesAbsence
	t.Cleanup(func() { cachesAbsence = real })
	cachesAbsence = func() bool { return false }
	f := mount(t)
	f.expect(`echo one >a; rm a; echo two >b; test ! -e c`, "")
	if caused := f.requestsFor(`test ! -e a; test -e b; test ! -e c`); caused["lookup"] != 2 {
		t.Errorf("two missing names and one file caused %v", caused)
	}
}
