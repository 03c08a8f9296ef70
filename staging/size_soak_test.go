//go:build soak

package staging

const modelSeeds = 5000
