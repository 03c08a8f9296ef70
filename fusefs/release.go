package fusefs

import (
	"fmt"
	"sync"

	"golang.org/x/sys/unix"
)

// cachesAbsence reports whether this kernel may remember that a name does not exist.
var cachesAbsence = sync.OnceValue(func() bool {
	var system unix.Utsname
	_ = unix.Uname(&system) // fails only for a bad address
	return dropsAbsentNames(unix.ByteSliceToString(system.Release[:]))
})

// dropsAbsentNames reports whether a release of Linux can be told that a missing name has come to
// exist. From 6.19 it ignored that, until commit 6e1b235627bb in 7.2.
func dropsAbsentNames(release string) bool {
	var major, minor int
	_, _ = fmt.Sscanf(release, "%d.%d", &major, &minor) // every release starts so
	return major < 6 || major == 6 && minor < 19 || major == 7 && minor >= 2 || major > 7
}
