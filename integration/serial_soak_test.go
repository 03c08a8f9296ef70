//go:build soak

package integration

import "time"

const (
	serialSessions = 100
	serialAttempts = 100  // of each session
	reuseRounds    = 1000 // of each writer
	serialTimeout  = time.Hour
)
