//go:build !race

package integration

// Race says whether the tests run under the race detector.
const Race = false
