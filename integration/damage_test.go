package integration

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"vendofs/control"
)

// damageScene is a store in which ann's things are about to be damaged, and bob's are not. The
// daemon has been killed, so that the next one has nothing in a cache and mounts both again.
type damageScene struct {
	*Workspace
	t        *testing.T
	ann, bob *Session
	dir      string // of ann's session, from the data directory
}

// The files of the scene. Their bytes occur nowhere else.
func damageBig() string     { return drillBytes("big", 5<<19) }
func damageSmall() string   { return drillBytes("small", 40) }
func damageSealed() string  { return drillBytes("sealed", 300) }
func damageWritten() string { return drillBytes("written", 5000) }

func newDamageScene(t *testing.T) *damageScene {
	t.Parallel()
	w := New(t)
	s := &damageScene{Workspace: w, t: t, ann: w.Mount("ann", "--user", "ann"), bob: w.Mount("bob", "--user", "bob")}
	s.dir = filepath.Join("sessions", JSON[control.Session](w.Must("open", "ann", "--json")).ID)
	s.bob.Sh(`echo committed > user/committed; vendofs commit; echo staged > user/staged`)
	s.ann.Write("user/big", damageBig())
	s.ann.Write("user/small", damageSmall())
	s.ann.Sh(`mkdir user/many; for i in {1..300}; do echo $i > user/many/file-$i; done; vendofs commit`)
	w.StopDaemon() // which writes the content index
	w.Mount("ann")
	w.Mount("bob")
	s.ann.Write("user/sealed-file", damageSealed())
	s.ann.Must("checkpoint", "first-checkpoint")
	s.ann.Write("user/early", "early")
	s.ann.Write("user/written", damageWritten())
	s.ann.Sh(`sync user`)
	w.Must("check")
	w.KillDaemon()
	return s
}

// spoil edits each file that matches a glob and holds mark, at each place where it does.
func (s *damageScene) spoil(glob, mark string, edit func(f *os.File, at int64) error) {
	s.t.Helper()
	paths, err := filepath.Glob(filepath.Join(s.Home, glob))
	s.must(err)
	places := 0
	for _, path := range paths {
		data, err := os.ReadFile(path)
		s.must(err)
		f, err := os.OpenFile(path, os.O_RDWR, 0)
		s.must(err)
		for rest := data; bytes.Contains(rest, []byte(mark)); places++ {
			_, rest, _ = bytes.Cut(rest, []byte(mark))
			s.must(edit(f, int64(len(data)-len(rest)-1)))
		}
		s.must(f.Close())
	}
	if places == 0 {
		s.t.Fatalf("%q is not in %s", mark, glob)
	}
}

func damageOneBit(f *os.File, at int64) error {
	var b [1]byte
	if _, err := f.ReadAt(b[:], at); err != nil {
		return err
	}
	_, err := f.WriteAt([]byte{b[0] ^ 1}, at)
	return err
}

func damageWholePage(f *os.File, at int64) error {
	size := int64(os.Getpagesize())
	_, err := f.WriteAt([]byte(drillBytes("noise", int(size))), at/size*size)
	return err
}

// found wants check to fail, to blame only the given places, and to say each text.
func (s *damageScene) found(places []string, texts ...string) {
	s.t.Helper()
	result := s.Run("check", "--json").Want(1, texts...)
	for _, p := range JSON[control.CheckResult](result).Problems {
		if !slices.Contains(places, p.Where) {
			s.t.Errorf("check blames %+v", p)
		}
	}
}

func (s *damageScene) unreadable(name string) {
	s.t.Helper()
	if data, err := os.ReadFile(s.ann.Path(name)); !errors.Is(err, syscall.EIO) {
		s.t.Errorf("reading %s gave %d bytes and %v, want EIO", name, len(data), err)
	}
}

func (s *damageScene) holds(name, want string) {
	s.t.Helper()
	if got := s.ann.Read(name); got != want {
		s.t.Errorf("got %v, want %v", drillFiles{name: got}, drillFiles{name: want})
	}
}

func (s *damageScene) bobReads() {
	s.t.Helper()
	if got := s.bob.Sh(`cat user/committed user/staged; vendofs checkpoint >&2`); got != "committed\nstaged\n" {
		s.t.Errorf("the other session has %q", got)
	}
}

func (s *damageScene) bobWorks() {
	s.t.Helper()
	s.bobReads()
	s.bob.Sh(`echo more > user/more; vendofs commit`)
}

func TestDamagedChunkFailsAloneAndIsHealedByItsBytes(t *testing.T) {
	s := newDamageScene(t)
	s.spoil("content/*.pack", damageBig()[3<<19:][:40], damageOneBit)
	s.found([]string{"store", "session ann"}, "/user/big") // its checkpoint has it too
	s.unreadable("user/big")
	if shown := s.ann.Run("show", "user/big").Want(1, "/user/big", "damaged"); !strings.HasPrefix(damageBig()[:1<<20], shown.Stdout) {
		t.Errorf("show printed %d bytes that are not all before the damage", len(shown.Stdout))
	}
	if got := s.ann.Sh(`head -c 512K user/big; tail -c 512K user/big`); got != damageBig()[:1<<19]+damageBig()[2<<20:] {
		t.Error("the chunks around the damaged one read wrong")
	}
	s.bobWorks()
	s.Must("gc")
	s.found([]string{"store", "session ann"}, "/user/big")

	s.ann.Write("user/copy", damageBig())
	s.ann.Commit()
	s.holds("user/big", damageBig())
}

func TestDamagedSmallFileIsNamedForItsRowAndItsSession(t *testing.T) {
	s := newDamageScene(t)
	s.spoil("content/*.pack", damageSmall(), damageOneBit)
	s.spoil("content/*.pack", damageSealed(), damageOneBit)
	s.found([]string{"store", "session ann"}, "/user/small", "/user/sealed-file")
	s.unreadable("user/small")
	s.unreadable("user/sealed-file")
	s.ann.Run("diff", "user/sealed-file", "--json").Want(1, `"corrupt"`, "/user/sealed-file")
	s.holds("user/big", damageBig())
	s.bobWorks()

	s.ann.Write("user/small", damageSmall())
	s.ann.Write("user/sealed-file", damageSealed())
	s.ann.Commit()
}

func TestDamagedRowIsNamedAndNeverListed(t *testing.T) {
	s := newDamageScene(t)
	s.NoCheck()
	s.spoil("rows.db", "many\x00file-150", func(f *os.File, at int64) error { return damageOneBit(f, at+3) }) // the value follows the key
	s.found([]string{"store"}, "/user/many/file-150")
	s.unreadable("user/many/file-150")
	s.ann.TrySh(`ls user/many`).Want(2, "Input/output error")
	s.Run("gc").Want(1, "damaged") // what the row needs is unknown
	s.holds("user/big", damageBig())
	s.bobWorks()
}

func TestDamagedPageOfRowsFailsAlone(t *testing.T) {
	s := newDamageScene(t)
	s.NoCheck()
	s.spoil("rows.db", "many\x00file-150", func(f *os.File, at int64) error {
		if leaf, err := damageIsLeaf(f, at); !leaf {
			return err
		}
		return damageWholePage(f, at)
	})
	s.found([]string{"store"}, "rows.db", "page", "between /user/many/file-1", "of user ann are lost")
	s.unreadable("user/many/file-150")
	s.holds("user/big", damageBig())
	s.holds("user/written", damageWritten())
	s.bobWorks()
	s.ann.Commit()
	s.Run("gc").Want(1, "damaged")
	s.Run("daemon", "status").Want(0, "damaged")

	s.KillDaemon()
	s.found([]string{"store"}, "are lost")
	s.unreadable("user/many/file-150")
	s.ann.TrySh(`ls user/many`).Want(2, "Input/output error")
	s.bobReads()
}

// damageIsLeaf reports whether an offset lies in a leaf of a bbolt file.
func damageIsLeaf(f *os.File, at int64) (bool, error) {
	const flags, leaf = 8, 2
	var b [1]byte
	_, err := f.ReadAt(b[:], at-at%int64(os.Getpagesize())+flags)
	return b[0] == leaf, err
}

func TestDamagedContentIndexIsRebuiltFromThePacks(t *testing.T) {
	for name, edit := range map[string]func(*os.File, int64) error{"page": damageWholePage, "key": damageOneBit} {
		t.Run(name, func(t *testing.T) {
			s := newDamageScene(t)
			hash := sha256.Sum256([]byte(damageSmall()))
			s.spoil("content/index.db", string(hash[:]), edit)
			s.StartDaemon()
			s.holds("user/small", damageSmall())
			s.Must("check")
			if !strings.Contains(s.DaemonLog(), "rebuilding the content index") {
				t.Errorf("the log does not say:\n%s", s.DaemonLog())
			}
			s.bobWorks()
		})
	}
}

// salvaged wants ann's session out of use until it is salvaged.
func (s *damageScene) salvaged(file string) {
	s.t.Helper()
	s.found([]string{"session ann"}, file)
	s.Run("status", "-s", "ann", "--json").Want(1, `"corrupt"`, file, "--salvage")
	s.Run("daemon", "status").Want(0, "damaged")
	s.bobWorks()
	s.Must("open", "ann", "--salvage", "--user", "ann")
	s.Mount("ann")
	s.Must("gc")
	s.holds("user/big", damageBig())
}

func TestDamagedJournalIsKeptAndSalvagedUpToTheDamage(t *testing.T) {
	s := newDamageScene(t)
	s.spoil(s.dir+"/staging/journal.*", damageWritten()[:40], damageOneBit)
	s.salvaged("journal.")
	s.holds("user/early", "early")
	s.holds("user/written", "")
	s.spoil(s.dir+"/staging/damaged.*/journal.*", damageWritten()[40:], func(*os.File, int64) error { return nil })
}

func TestDamagedJournalOfAMountedSessionIsNeitherReadNorCommitted(t *testing.T) {
	s := newDamageScene(t)
	s.Must("check") // starts the daemon, and seals nothing
	s.ann.Write("user/unsynced", drillBytes("unsynced", 100))
	s.spoil(s.dir+"/staging/journal.*", drillBytes("unsynced", 100), damageOneBit)
	s.found([]string{"session ann"}, "journal.")
	s.spoil(s.dir+"/staging/journal.*", damageWritten()[:40], damageOneBit)
	s.unreadable("user/written")
	s.ann.Sh(`rm user/unsynced`)
	s.ann.Run("commit", "--json").Want(1, `"corrupt"`, "/user/written")
	s.bobWorks()

	s.ann.Write("user/written", "anew")
	s.ann.Commit()
	s.holds("user/early", "early")
}

func TestDamagedSessionStateIsSalvaged(t *testing.T) {
	s := newDamageScene(t)
	s.spoil(s.dir+"/staging/state", "sealed-file", damageOneBit)
	s.Run("gc").Want(1, "damaged") // what the session needs is unknown
	s.salvaged("state")
	s.ann.Must("rewind", "first-checkpoint")
	s.holds("user/sealed-file", damageSealed())
}

func TestDamagedSessionRecordLosesNoWork(t *testing.T) {
	s := newDamageScene(t)
	s.spoil(s.dir+"/session.json", `"created"`, damageOneBit)
	id := filepath.Base(s.dir)
	s.found([]string{"session " + id}, "session.json")
	s.Run("status", "-s", id).Want(1, "--salvage")
	s.bobWorks()
	s.Must("gc")
	s.Must("open", id, "--salvage", "--user", "ann")
	s.Must("mount", "ann", "-s", id)
	s.holds("user/sealed-file", damageSealed())
	s.holds("user/written", damageWritten())
	s.ann.Run("commit", "--no-wait").Want(5) // its approve globs are unknown
}

func TestDamagedCheckpointIsNeverRewoundTo(t *testing.T) {
	s := newDamageScene(t)
	s.spoil(s.dir+"/history/log", "first-checkpoint", damageOneBit)
	s.found([]string{"session ann"}, "history/log")
	s.ann.Run("rewind", "first-checkpoint", "--json").Want(1, `"corrupt"`)
	s.holds("user/written", damageWritten())
	s.ann.Commit()
	s.bobWorks()
	s.Sh(`rm -f "$1"/history/{log,damaged-*}`, filepath.Join(s.Home, s.dir))
	s.RestartDaemon()
}

func TestDamagedParkedQuestionNeverLands(t *testing.T) {
	s := newDamageScene(t)
	s.Mount("ann", "--user", "ann", "--approve", "**")
	id := JSON[control.CommitResult](s.ann.Run("commit", "--no-wait", "--json").Want(5)).ApprovalID
	s.KillDaemon()
	s.spoil("approvals/*", "/user/written", damageOneBit)
	s.found([]string{"approvals"}, id)
	s.Run("approve", id).Want(1, "damaged")
	s.ann.Run("show", "user/written").Want(4)
	s.bobWorks()
	s.Must("deny", id)
	s.holds("user/written", damageWritten())
}
