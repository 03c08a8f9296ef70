package fusefs

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

// getdents returns the next few names, or none at the end.
func getdents(t *testing.T, dir *os.File) []string {
	buf := make([]byte, 512)
	n, err := unix.Getdents(int(dir.Fd()), buf)
	must(t, err)
	_, _, names := unix.ParseDirent(buf[:n], -1, nil)
	return names
}

func TestListingResumesAfterItsLastEntryWasRemoved(t *testing.T) {
	inMount(t, func() {
		page := os.Getpagesize()
		// In the kernel's cache "." and ".." take 32 bytes each, and these names 32 or 64. Among
		// the counts are those that fill one page, and two, to the byte. With the longer names
		// and a short one in front, the first page ends in a gap.
		for _, c := range []struct{ width, short, count int }{
			{8, 0, page/32 - 2}, {8, 0, 2*page/32 - 2}, {40, 0, page/64 - 1}, {40, 1, 2*page/64 - 2},
		} {
			for count := c.count - 1; count <= c.count+1; count++ {
				dir, err := os.MkdirTemp(".", "")
				must(t, err)
				var want []string
				for i := range c.short + count + 1 {
					name := fmt.Sprintf("%0*d", c.width, i)
					if i < c.short {
						name = "0"
					}
					must(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
					want = append(want, name)
				}
				if got := listAroundARemoval(t, dir); !slices.Equal(got, want) {
					t.Errorf("%d names of %d bytes: listed %d of %d", count, c.width, len(got), len(want))
				}
			}
		}
	})
}

// listAroundARemoval lists a directory. Early on, it removes the last entry that it has seen, and
// has the kernel cache the listing anew.
func listAroundARemoval(t *testing.T, path string) []string {
	dir, err := os.Open(path)
	must(t, err)
	defer dir.Close()
	_, err = os.ReadDir(path) // completes the cache, so that the next listing starts it again
	must(t, err)
	names := getdents(t, dir)
	must(t, os.Remove(filepath.Join(path, names[len(names)-1])))
	_, err = os.ReadDir(path)
	must(t, err)
	for more := getdents(t, dir); len(more) > 0; more = getdents(t, dir) {
		names = append(names, more...)
	}
	return names
}
