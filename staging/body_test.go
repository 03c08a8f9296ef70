package staging

import (
	"math/rand/v2"
	"testing"

	"golang.org/x/sys/unix"

	"vendofs/content"
)

// Offsets gather around the edges of chunks, where extents are split.
func TestFileBytesMatchAPlainBuffer(t *testing.T) {
	u, rng := newWorld(t).session("a"), rand.New(rand.NewPCG(1, 2))
	check(t, u.write("/user/f", ""))
	var want []byte
	resize := func(size int) { want = append(want[:min(size, len(want))], make([]byte, max(size-len(want), 0))...) }
	edit := func() {
		id, off, length := u.id("/user/f"), max(rng.IntN(3)*content.ChunkSize+rng.IntN(40)-20, 0), 1+rng.IntN(30)
		switch rng.IntN(6) {
		case 0:
			_, err := u.tree.SetAttr(id, AttrChange{Size: Optional[int64]{int64(off), true}})
			check(t, err)
			resize(off)
		case 1:
			length += rng.IntN(2) * content.ChunkSize
			check(t, u.tree.Allocate(id, int64(off), int64(length), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE))
			clear(want[min(off, len(want)):min(off+length, len(want))])
		default:
			resize(max(len(want), off+length))
			for i := range length {
				want[off+i] = byte(1 + rng.IntN(255))
			}
			check(t, u.tree.Write(id, want[off:off+length], int64(off), false))
		}
	}
	for step := range 400 {
		switch rng.IntN(10) {
		case 0:
			u.crash()
		case 1: // the progress function runs between the seal's cut and its end
			check(t, u.Do(t.Context(), func(int64, int64) { edit() }, func(*Turn) error { return nil }))
		default:
			edit()
		}
		if u.read("/user/f") != string(want) {
			t.Fatalf("the file differs after step %d", step)
		}
	}
}

func TestUnlinkedFileOutlivesASeal(t *testing.T) {
	u := newWorld(t).session("a")
	check(t, u.write("/user/f", "still here"))
	id := u.id("/user/f")
	check(t, u.removeAll("/user/f"))
	u.do(func(t *Turn) error { return t.s.syncState() })
	buf := make([]byte, 20)
	n, err := u.tree.Read(id, buf, 0)
	if err != nil || string(buf[:n]) != "still here" {
		t.Fatalf("read %q, %v", buf[:n], err)
	}
}
