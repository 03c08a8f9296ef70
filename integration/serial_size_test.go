//go:build !soak

package integration

import "time"

const (
	serialSessions = 16
	serialAttempts = 40 // of each session
	reuseRounds    = 40 // of each writer
	serialTimeout  = 3 * time.Minute
)
