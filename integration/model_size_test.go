//go:build !soak

package integration

import "time"

const (
	modelSeeds      = 2
	modelOperations = 10_000 // of each seed
	modelTimeout    = 5 * time.Minute

	goSourceTree = "src/crypto" // below GOROOT
)
