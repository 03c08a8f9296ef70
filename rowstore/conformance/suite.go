// Package conformance is the one test suite for every backend of the row store: the promises of
// the Backend interface, and the store's rules on top of it.
package conformance

import (
	"testing"

	"vendofs/rowstore"
)

// Open returns an empty backend, which the suite closes.
type Open func(*testing.T) rowstore.Backend

type test struct {
	name string
	run  func(*World)
}

// Run runs every test on a backend of its own.
func Run(t *testing.T, open Open) {
	for _, group := range [][]test{backendTests(), commitTests(), shapeTests(), readTests(), accessTests(), gateTests(), pastTests(), modelTests()} {
		for _, test := range group {
			t.Run(test.name, func(t *testing.T) { test.run(NewWorld(t, open(t))) })
		}
	}
}
