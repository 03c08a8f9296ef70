package integration

import (
	"errors"
	"io"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestPosixFrameCannotBeChanged(t *testing.T) {
	t.Parallel()
	m := mountPosix(t, New(t), "a", "--org", "acme")
	m.Sh(`echo one >a; mkdir d`)
	for _, dir := range []string{"..", "../orgs"} {
		m.refuses(unix.EACCES, `touch `+dir+`/x`, `mkdir `+dir+`/x`, `ln -s a `+dir+`/x`, `ln a `+dir+`/x`,
			`mkfifo `+dir+`/x`, `mv a `+dir+`/x`, `mv d `+dir+`/x`)
	}
	for _, dir := range []string{"../user", "scratch", "../orgs", "../orgs/acme", "../orgs/acme/scratch"} {
		m.refuses(unix.EACCES, `rmdir `+dir)
	}
	m.refuses(unix.EACCES, `mv ../user ../orgs/acme/x`, `mv ../orgs/acme x`, `mv scratch x`, `mv -T d scratch`,
		`mv ../orgs/acme/scratch x`, `mv -T d ../orgs/acme/scratch`)
	m.refuses(unix.ENOENT, `ls ../orgs/other`, `ls ../host`)
	m.prints(`cd ..; find . -mindepth 1 | sort`,
		"./orgs", "./orgs/acme", "./orgs/acme/scratch", "./user", "./user/a", "./user/d", "./user/scratch")
	m.staged("added /user/a", "added /user/d")
}

func mountWithHost(t *testing.T) (m posixMount, host Place) {
	t.Parallel()
	w := New(t)
	w.Sh(`mkdir -p shown/d; echo one >shown/a; echo deep >shown/d/b; echo secret >outside; ln -s ../outside shown/link`)
	return mountPosix(t, w, "a", "--host", w.Path("shown")), w.In("shown")
}

func TestPosixHostIsReadOnly(t *testing.T) {
	m, host := mountWithHost(t)
	before := ReadTree(t, host.Dir)
	m.prints(`cd ../host; stat -c '%n %a' a d; cat a d/b; readlink link`, "a 444", "d 555", "one", "deep", "../outside")
	m.refuses(unix.ENOENT, `cat ../host/link`)
	m.refuses(unix.EROFS, `chmod 644 ../host/a`, `touch -d 2001-01-01 ../host/d`)
	refusal := unix.EACCES // by the kernel, for lack of write bits
	if os.Geteuid() == 0 {
		refusal = unix.EROFS
	}
	m.Write("mine", "two")
	m.refuses(refusal, `echo x >>../host/a`, `echo x >../host/a`, `printf X 1<>../host/a`, `touch ../host/new`, `mkdir ../host/d/new`,
		`rm -f ../host/a`, `mv ../host/a ../host/c`, `mv mine ../host/`, `mv ../host/a .`, `fallocate -l 99 ../host/a`)
	m.prints(`cat ../host/a`, "one")
	if diff := before.Diff(ReadTree(t, host.Dir)); diff != "" {
		t.Error(diff)
	}
	m.staged("added /user/mine")
	m.commit()
	m.another("b").prints(`ls ..`, "user")
}

func TestPosixHostIsAsNewAsTheLastRefresh(t *testing.T) {
	m, host := mountWithHost(t)
	const look = `cd ../host; find . -type f -printf '%p %s\n' | sort; cat a; cat new 2>/dev/null || true`
	m.prints(look, "./a 4", "./d/b 5", "one")
	host.Sh(`echo longer >a; echo new >new; rm -r d`)
	m.Must("refresh")
	m.prints(look, "./a 7", "./new 4", "longer", "new")
}

func TestPosixHostFileIsNeverAMixture(t *testing.T) {
	m, host := mountWithHost(t)
	host.Sh(`head -c 16M /dev/zero >big`)
	m.Must("refresh")
	file, err := os.Open(m.Path("../host/big"))
	m.w.must(err)
	defer file.Close()
	buf := make([]byte, 1)
	_, err = file.Read(buf)
	m.w.must(err)
	host.Sh(`printf X | dd of=big bs=1 seek=15M conv=notrunc status=none; echo more >>big`)
	if _, err := file.ReadAt(buf, 15<<20); !errors.Is(err, unix.ESTALE) {
		t.Fatalf("read %q, %v; want ESTALE", buf, err)
	}
	Eventually(t, "the file to be looked up anew", func() bool { return m.Exec("cmp", "../host/big", host.Path("big")).Code == 0 })
}

func TestPosixHostLeavesOutMountsAndTheDataDirectory(t *testing.T) {
	t.Parallel()
	w := New(t, HomeAt("data"))
	w.Write("seen", "one")
	w.Mount("earlier")
	m := mountPosix(t, w, "a", "--host", w.Dir)
	m.prints(`ls ../host`, "seen")
	m.refuses(unix.ENOENT, `ls ../host/data`, `ls ../host/a`, `ls ../host/earlier`)
}

func TestPosixScratchIsPrivateAndLasts(t *testing.T) {
	t.Parallel()
	m := mountPosix(t, New(t), "a", "--org", "acme")
	m.Sh(`echo one >scratch/kept; echo two >scratch/out; echo three >../orgs/acme/scratch/kept; echo four >in
		mkdir -p d/scratch; echo five >d/scratch/a`)
	m.staged("added /user/d", "added /user/d/scratch", "added /user/d/scratch/a", "added /user/in")
	m.commit()
	id := m.checkpoint()
	m.Sh(`echo later >>scratch/kept`)
	m.prints(`vendofs diff`)
	m.Must("rewind", id)
	m.Sh(`mv scratch/out out; mv in scratch/in`)
	m.staged("deleted /user/in", "added /user/out")
	m.commit()
	m.w.RestartDaemon()
	m.another("a").prints(`cat scratch/kept scratch/in ../orgs/acme/scratch/kept`, "one", "later", "four", "three")
	m.another("b", "--org", "acme").prints(`find .. -type f | sort`, "../user/d/scratch/a", "../user/out")
}

func TestPosixRefreshReplacesAFileAsARenameWould(t *testing.T) {
	m := newPosixMount(t)
	m.Write("Makefile", "out: in\n\t@cp in out; echo rebuilt\n")
	m.Sh(`echo old >in; echo old >edited`)
	m.commit()
	m.another("b").Sh(`echo newer >in; touch -d 2001-01-01 in; vendofs commit`)
	m.prints(`make -s; echo mine >edited`, "rebuilt")
	file, err := os.OpenFile(m.Path("in"), os.O_RDWR, 0)
	m.w.must(err)
	defer file.Close()

	m.Must("refresh")
	m.prints(`make -s; cat out edited`, "rebuilt", "newer", "mine")
	m.staged("modified /user/edited", "added /user/out")
	if _, err := file.WriteAt([]byte("X"), 0); !errors.Is(err, unix.ESTALE) {
		t.Errorf("a write to the replaced file: %v", err)
	}
	if text, err := io.ReadAll(file); err != nil || string(text) != "old\n" {
		t.Errorf("the replaced file reads %q, %v", text, err)
	}
	m.prints(`cat in`, "newer")
}

func TestPosixRefreshLeavesNothingStale(t *testing.T) {
	m := newPosixMount(t)
	m.Sh(`mkdir -p d/sub to-file; echo one >d/sub/a; echo same >size; echo x >gone; echo x >to-dir; echo x >to-file/x; ln -s one link`)
	m.commit()
	other := m.another("b")
	for _, change := range []string{
		`echo longer >d/sub/a; echo SAME >size; rm gone; echo x >absent; ln -sfn two link`,
		`rm -r to-dir to-file; mkdir to-dir; echo x >to-dir/x; echo x >to-file; chmod 600 size; chmod 700 d`,
		`mv d e; echo back >gone`,
	} {
		ReadTree(t, m.Dir)
		m.Sh(`stat absent gone e || true`)
		other.Sh(change + `; vendofs commit`)
		m.Must("refresh")
		m.Sh(`for name in absent gone e d; do test -e $name -a -e "$1/$name" || test ! -e $name -a ! -e "$1/$name"; done`, other.Dir)
		SameTree(t, other.Dir, m.Dir)
	}

	// Opening a directory would tell the kernel of its new mtime, so this reader keeps it open.
	other.Sh(`echo x >e/sub/new; vendofs commit`)
	m.prints(`perl -e 'opendir D, "e/sub"; @_ = readdir D; system "vendofs refresh >/dev/null"; rewinddir D; print "$_\n" for sort readdir D'`,
		".", "..", "a", "new")
}

func TestPosixCommitLeavesRunningProgramsAlone(t *testing.T) {
	m := newPosixMount(t)
	m.prints(`mkdir d; echo one >d/gone; ln -s d link; exec 3>d/open; echo one >&3; cd d
		look() { stat -c '%n %i %s %.9Y %.9Z' . * ../link; }
		before=$(look); vendofs commit >/dev/null; test "$(look)" = "$before"
		stat --cached=never . * ../link >/dev/null; test "$(look)" = "$before"
		echo two >&3; rm gone; vendofs show /user/d/open`, "one")
	m.staged("deleted /user/d/gone", "modified /user/d/open")
	m.lands().prints(`cat d/*`, "one", "two")
}

func TestPosixCommitTakesOneInstantsCut(t *testing.T) {
	m := newPosixMount(t)
	m.Sh(`mkdir left; echo >left/token; echo 0 >first; echo 0 >second`)
	// At every instant there is one token, and first has as many lines as second, or one more.
	writer := m.Start("bash", bashArgs(`until [ -e scratch/stop ]; do
			for i in {1..20}; do echo $i >>first; echo $i >>second; done; mv left right; mv right left
		done`)...)
	reader := m.another("b")
	for range 15 {
		returned := m.Sh(`wc -l <second`)
		m.commit()
		reader.Sh(`vendofs refresh; first=$(wc -l <first) second=$(wc -l <second)
			((second >= $1 && (first == second || first == second + 1))); test "$(ls */token | wc -l)" = 1`, returned)
	}
	m.Write("scratch/stop", "")
	writer.Wait().Want(0)
	m.lands()
}
