//go:build !soak

package staging

const modelSeeds = 60
