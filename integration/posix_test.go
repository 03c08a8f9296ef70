package integration

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hanwen/go-fuse/v2/posixtest"

	"vendofs/control"
)

// posixMount is a session in a workspace of its own. As a Place, it is the session's /user.
type posixMount struct {
	Place
	t       *testing.T
	session *Session
}

func newPosixMount(t *testing.T, options ...Option) posixMount {
	t.Helper()
	t.Parallel()
	return mountPosix(t, New(t, options...), "a")
}

func mountPosix(t *testing.T, w *Workspace, name string, flags ...string) posixMount {
	t.Helper()
	s := w.Mount(name, flags...)
	return posixMount{s.In("user"), t, s}
}

// another mounts a new session, which sees what has been committed.
func (m posixMount) another(name string, flags ...string) posixMount {
	m.t.Helper()
	return mountPosix(m.t, m.w, name, flags...)
}

// prints runs a script, which has to succeed and print exactly these lines, on either stream.
func (m posixMount) prints(script string, lines ...string) {
	m.t.Helper()
	got, want := strings.TrimSuffix(m.Sh("exec 2>&1\n"+script), "\n"), strings.Join(lines, "\n")
	if got != want {
		m.t.Fatalf("%s\n--- printed\n%s\n--- want\n%s", script, got, want)
	}
}

// refuses runs scripts, each of which has to fail and name the cause.
func (m posixMount) refuses(cause error, scripts ...string) {
	m.t.Helper()
	for _, script := range scripts {
		if r := m.TrySh(script); r.Code == 0 || !strings.Contains(strings.ToLower(r.Stderr), cause.Error()) {
			m.t.Errorf("want %q from %s", cause, r)
		}
	}
}

func (m posixMount) commit() { m.t.Helper(); m.session.Commit() }

// lands commits, and checks that a new session has the same tree.
func (m posixMount) lands() posixMount {
	m.t.Helper()
	m.commit()
	fresh := m.another("fresh")
	SameTree(m.t, m.Dir, fresh.Dir)
	return fresh
}

// staged checks the session's status, given as "added /user/a" and so on.
func (m posixMount) staged(want ...string) {
	m.t.Helper()
	var got []string
	for _, c := range m.session.Status().Changes {
		got = append(got, fmt.Sprint(c.Change, " ", c.Path))
	}
	if !slices.Equal(got, want) {
		m.t.Fatalf("staged: %q, want %q", got, want)
	}
}

// whileCommitting commits and takes checkpoints for as long as work runs.
func (m posixMount) whileCommitting(work func()) {
	m.t.Helper()
	stop, result := make(chan struct{}), make(chan error)
	go func() {
		for {
			err := errors.Join(m.session.Run("commit").Err(), m.session.Run("checkpoint").Err())
			select {
			case <-stop:
			default:
				if err == nil {
					continue
				}
			}
			result <- err
			return
		}
	}()
	defer func() {
		close(stop)
		if err := <-result; err != nil {
			m.t.Error(err)
		}
	}()
	work()
}

func (m posixMount) checkpoint() string {
	m.t.Helper()
	return JSON[control.CheckpointInfo](m.Must("checkpoint", "--json")).ID
}

// Not in parallel, since FdLeak counts the descriptors of this process.
func TestPosixSuite(t *testing.T) {
	exceptions := map[string]string{
		"XAttr":           "extended attributes are not supported, which TestPosixExtendedAttributesAreNotSupported checks",
		"XAttrLarge":      "likewise",
		"OpenSymlinkRace": "it is about loopback servers, and fails on ext4 too, where the kernel follows the link that it plants",
		"Tmpfile":         "O_TMPFILE is not supported: the kernel needs an OPEN for it, and its users fall back on a named file",
		"FcntlFlockLocksFile": "it expects two descriptors of one process to exclude each other, and so fails on ext4 too; " +
			"TestPosixLocksExcludeOtherProcesses takes its place",
	}
	m := mountPosix(t, New(t), "a")
	suite := func(pass string) {
		for _, name := range slices.Sorted(maps.Keys(posixtest.All)) {
			if exceptions[name] != "" {
				continue
			}
			t.Run(pass+"/"+name, func(t *testing.T) {
				defer func() {
					if t.Skipped() {
						t.Error("the suite skips what a filesystem lacks")
					}
				}()
				if err := os.MkdirAll(m.Path(pass, name), 0o755); err != nil {
					t.Fatal(err)
				}
				posixtest.All[name](t, m.Path(pass, name))
			})
		}
	}
	suite("quiet")
	exceptions["FstatDeleted"] = "it compares the st_blocks of files of zeros, which a commit turns into holes"
	m.whileCommitting(func() { suite("committing") })
	m.lands()
}
