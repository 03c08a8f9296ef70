//go:build soak

package integration

import "time"

const (
	modelSeeds      = 20
	modelOperations = 50_000 // of each seed
	modelTimeout    = time.Hour

	goSourceTree = "src" // below GOROOT
)
