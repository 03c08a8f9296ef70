package integration

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"vendofs/control"
	"vendofs/fault"
)

// The limits are spelled out here as the docs give them, and not taken from the code.
const (
	kiB = 1 << 10
	miB = 1 << 20
	giB = 1 << 30
	tiB = 1 << 40
)

// limited is a session whose daemon dies if it allocates more than some amount.
type limited struct {
	*Session
	t      *testing.T
	memory int
}

func newLimited(t *testing.T, memory int, options ...Option) limited {
	t.Parallel()
	w := New(t, options...)
	l := limited{&Session{Place: w.Place}, t, memory}
	l.start()
	l.Session = w.Mount("a", "--admin", "acme")
	return l
}

func (l limited) start() { l.w.Sh(`ulimit -d "$1"; vendofs sessions`, fmt.Sprint(l.memory/kiB)) }

func (l limited) restart() {
	l.w.StopDaemon()
	l.start()
	l.w.Mount(l.Name)
}

// quickly is where to run a command whose time must not depend on the size of a file.
func (l limited) quickly() Place { return l.WithTimeout(20 * time.Second) }

func (l limited) wantErrno(what string, err error, want unix.Errno) {
	l.t.Helper()
	if !errors.Is(err, want) {
		l.t.Fatalf("%s gives %v, want %v", what, err, want)
	}
}

func (l limited) wantTooLarge(err error, limit string) {
	l.t.Helper()
	if !fault.Is(err, fault.TooLarge) || !strings.Contains(err.Error(), limit) {
		l.t.Fatalf("got %.500v, want too-large with %q", err, limit)
	}
}

// refuses returns the path that the refusal blames.
func (l limited) refuses(limit string, args ...string) string {
	l.t.Helper()
	failure := JSON[control.Failure](l.quickly().Run(append(args, "--json")...).Want(1)).Error
	l.wantTooLarge(failure, limit)
	return string(failure.Path)
}

func (l limited) put(request control.WriteRequest, body io.Reader) error {
	_, err := control.WriteFile.Send(l.w.Context(), l.Client(), request, body)
	return err
}

func (l limited) putAt(path string) error {
	return l.put(control.WriteRequest{Path: control.Path(path)}, strings.NewReader("put"))
}

func TestLimitOnAName(t *testing.T) {
	l := newLimited(t, 256*miB)
	under, over := "user/"+strings.Repeat("n", 255), "user/"+strings.Repeat("n", 256)
	l.Write(under, "written")
	for what, err := range map[string]error{
		"create":  os.WriteFile(l.Path(over), nil, 0o644),
		"mkdir":   os.Mkdir(l.Path(over), 0o755),
		"rename":  os.Rename(l.Path(under), l.Path(over)),
		"link":    os.Link(l.Path(under), l.Path(over)),
		"symlink": os.Symlink("target", l.Path(over)),
	} {
		l.wantErrno(what, err, unix.ENAMETOOLONG)
	}
	l.w.must(l.putAt("/user/" + strings.Repeat("p", 255)))
	l.wantTooLarge(l.putAt("/"+over), "limit of 255")
	if changed := l.Commit().Changed; len(changed) != 2 {
		t.Fatalf("the commit landed %q", changed)
	}
	SameTree(t, l.Path("user"), l.w.Mount("b").Path("user"))
}

func TestLimitOnAPath(t *testing.T) {
	l := newLimited(t, 256*miB)
	// The kernel takes no path this long at once, so the last steps start from the directory.
	dir := "/user/d" + strings.Repeat("/"+strings.Repeat("d", 199), 19)
	under := strings.Repeat("e", 200) + "/" + strings.Repeat("f", 4096-len(dir)-202)
	in := l.In(dir[1:])
	l.w.must(os.MkdirAll(in.Dir, 0o755))
	in.Sh(`mkdir "$(dirname "$1")"; echo deep > "$1"`, under)
	in.TrySh(`: > "$1"f`, under).Want(1, "File name too long")
	in.TrySh(`mv "$1" "$1"f`, under).Want(1, "File name too long")
	path := dir + "/" + under
	l.w.must(l.putAt(path[:len(path)-1] + "p"))
	l.wantTooLarge(l.putAt(path+"p"), "limit of 4096")
	l.Must("checkpoint", "short")
	l.Commit()
	l.w.Mount("b").In(dir[1:]).TrySh(`cat "$1"`, under).Want(0, "deep")

	// Renaming a directory is instant, so only the commit can notice what that does below it.
	l.Sh(`mv user/d user/dd`)
	if blamed := l.refuses("limit of 4096", "commit"); !strings.HasPrefix(blamed, "/user/dd/") {
		t.Fatalf("the refusal names %q", blamed)
	}
	l.Sh(`vendofs status; vendofs diff; vendofs refresh; vendofs resolve --mine; vendofs check`)
	l.Must("checkpoint", "long")
	l.restart()
	l.Must("rewind", "short")
	in.TrySh(`cat "$1"`, under).Want(0, "deep")
	l.Must("rewind", "long")
	l.Must("rewind", JSON[control.DiscardResult](l.Must("discard", "--all", "--json")).Undo)
	l.Sh(`mv user/dd user/e`)
	l.Commit()
}

func TestLimitOnACommittedFile(t *testing.T) {
	l := newLimited(t, 256*miB)
	l.Sh(`echo small > user/small; truncate -s $(($1 - 3)) user/large; echo end >> user/large`, fmt.Sprint(16*giB))
	if blamed := l.refuses("limit of 16 GiB", "commit"); blamed != "/user/large" {
		t.Fatalf("the refusal names %q", blamed)
	}
	l.Sh(`truncate -s 16G user/large`)
	l.quickly().Run("commit").Want(0)
	l.w.Mount("b").TrySh(`stat -c %s user/large; tail -c 3 user/large; cat user/small`).Want(0, fmt.Sprint(16*giB, "\nendsmall"))
}

func TestLimitOnAStagedFile(t *testing.T) {
	l := newLimited(t, 256*miB)
	l.w.must(modelUse(l.Path("user/large"), unix.O_CREAT|unix.O_WRONLY, func(fd int) error {
		l.wantErrno("truncate", unix.Ftruncate(fd, tiB+1), unix.EFBIG)
		l.wantErrno("fallocate", unix.Fallocate(fd, 0, tiB, 1), unix.EFBIG)
		l.wantErrno("write", modelPwrite(fd, []byte("x"), tiB), unix.EFBIG)
		return errors.Join(unix.Ftruncate(fd, tiB), unix.Ftruncate(fd, 0), unix.Fallocate(fd, 0, 0, tiB), modelPwrite(fd, []byte("end"), tiB-3))
	}))
	l.wantTooLarge(l.put(control.WriteRequest{Path: "/user/large", Append: true}, strings.NewReader("x")), "limit of 1 TiB")
	l.quickly().Sh(`vendofs checkpoint full; vendofs diff; vendofs fork b; rm user/large; vendofs rewind full; vendofs gc; vendofs check`)
	l.quickly().Sh(`vendofs history export ../archive; vendofs history import --scope copy ../archive`)
	l.restart()
	l.TrySh(`stat -c %s user/large; tail -c 3 user/large`).Want(0, fmt.Sprint(tiB, "\nend"))
}

func TestLimitOnARequest(t *testing.T) {
	l := newLimited(t, 256*miB)
	post := func(size int) Result {
		const request = `{"id": "padded"}`
		l.w.Write("request", strings.Repeat(" ", size-len(request))+request)
		return socketCall(l.w, "/v1/checkpoint?session=a", "--data-binary", "@request")
	}
	l.wantTooLarge(JSON[control.Failure](post(miB+1)).Error, "limit of 1 MiB")
	post(miB).Want(0, `"padded"`)
}

// limitFiller is an endless file, of which no chunk is a hole.
type limitFiller struct{}

func (limitFiller) Read(p []byte) (int, error) { return copy(p, bytes.Repeat([]byte{1}, len(p))), nil }

func TestLimitOnARequestSparesFileBodies(t *testing.T) {
	const size = 256 * miB
	l := newLimited(t, size)
	l.w.must(l.put(control.WriteRequest{Path: "/user/large"}, io.LimitReader(limitFiller{}, size)))
	l.Commit()
	l.TrySh(`vendofs show user/large | wc -c`).Want(0, fmt.Sprint(size))
}

func TestLimitOnAMessage(t *testing.T) {
	l := newLimited(t, 256*miB)
	under := strings.Repeat("\x01", 64*kiB) // six times as long in JSON
	over := under + "x"
	l.Write("user/a", "")
	l.refuses("limit of 64 KiB", "commit", "-m", over)
	l.refuses("limit of 64 KiB", "checkpoint", "-m", over)
	l.Commit("-m", under)
	l.Must("checkpoint", "-m", under)

	ask := func(detail string) (control.AskResult, error) {
		return control.Ask.Call(l.w.Context(), l.Client(), control.AskRequest{Tool: "tool", Detail: detail, NoWait: true})
	}
	_, err := ask(over)
	l.wantTooLarge(err, "limit of 65536")
	question, err := ask(under)
	l.w.must(err)
	l.restart()
	l.refuses("limit of 65536", "deny", question.ApprovalID, "--reason", over)
	l.Must("deny", question.ApprovalID, "--reason", under)
	if JSON[control.LogResult](l.Must("log", "--json")).Commits[0].Message != under ||
		JSON[control.CheckpointList](l.Must("checkpoints", "--json")).Checkpoints[0].Message != under {
		t.Fatal("a message was not kept whole")
	}
}

func TestLimitOnText(t *testing.T) {
	l := newLimited(t, 1536*miB)
	other := l.w.Mount("b", "--org", "acme")
	for name, size := range map[string]int{"under": 8 * miB, "over": 8*miB + 1} {
		text := func(first, last string) string { // lines as short as they come
			return first + strings.Repeat("\n", size-len(first+last)) + last
		}
		file := "orgs/acme/" + name
		l.Write(file, text("1", "1"))
		l.Commit(file)
		other.Must("refresh")
		other.Write(file, text("2", "1"))
		other.Commit()
		l.Write(file, text("1", "3"))

		patch := l.quickly().Must("diff", file).Stdout
		merge := l.quickly().Run("commit", "--merge", file)
		if name == "over" {
			if merge.Want(3, "8 MiB"); !strings.Contains(patch, "over 8 MiB") || l.Read(file) != text("1", "3") {
				t.Fatalf("the file was compared or merged: %.500s", patch)
			}
		} else if merge.Want(0); !strings.Contains(patch, "\n+3") || l.Read(file) != text("2", "3") {
			t.Fatalf("the file was not compared and merged: %.500s", patch)
		}
	}
}

func TestLimitOnFilesThatAreParsed(t *testing.T) {
	l := newLimited(t, 256*miB)
	padded := func(text string, size int) string { return text + strings.Repeat("\n", size-len(text)) }
	l.Write("orgs/acme/policy.json", padded("{}", 64*kiB+1))
	l.refuses("limit of 65536", "commit")
	l.Write("orgs/acme/policy.json", padded("{}", 64*kiB))
	l.Commit()

	l.Write("user/built", "")
	l.Write("user/.vendofsignore", padded("built", 8*miB+1))
	if blamed := l.refuses("limit of 8388608", "commit"); blamed != "/user/.vendofsignore" {
		t.Fatalf("the refusal names %q", blamed)
	}
	l.Write("user/.vendofsignore", padded("built", 8*miB))
	if changed := l.Commit().Changed; !slices.Equal(changed, []control.Path{"/user/.vendofsignore"}) {
		t.Fatalf("the commit landed %q", changed)
	}
}

func TestLimitOnIDs(t *testing.T) {
	l := newLimited(t, 256*miB)
	l.Run("checkpoint", strings.Repeat("i", 129)).Want(2, "1 to 128")
	l.Must("checkpoint", strings.Repeat("i", 128))
	under := strings.Repeat("i", 255)
	for _, args := range [][]string{{under + "i"}, {"b", "--user", under + "i"}, {"b", "--org", under + "i"}} {
		l.Run(append([]string{"open"}, args...)...).Want(2, "255")
	}
	s := l.w.Mount(under, "--user", under, "--org", under)
	s.Sh(`echo a > user/a; echo a > orgs/"$1"/a`, under)
	s.Commit()
}

func TestLimitOnOpenQuestions(t *testing.T) {
	l := newLimited(t, 256*miB, HomeOnTmpfs(64*miB)) // each question is synced several times
	ask := func() error {
		_, err := control.Ask.Call(l.w.Context(), l.Client(), control.AskRequest{Tool: "tool", NoWait: true})
		return err
	}
	var askers errgroup.Group
	askers.SetLimit(8)
	for range 1000 {
		askers.Go(ask)
	}
	l.w.must(askers.Wait())
	l.wantTooLarge(ask(), "1000 open questions")
	l.Must("deny", approvalList(l.w).Pending[0].ApprovalID)
	l.w.must(ask())
}
