package integration

import (
	"context"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"vendofs/control"
)

// Workspace is one test's directory, data directory and daemon. As a Place, it is that directory,
// which starts empty.
type Workspace struct {
	Place
	Home string // the data directory, VENDOFS_HOME; it does not exist until a daemon makes it
	User string // the login name that commands run under

	t       testing.TB
	root    string // holds Dir, the home directory and race reports, and by default Home
	account *syscall.Credential
	timeout time.Duration
	ctx     context.Context // ends when the watchdog fires
	cancel  context.CancelFunc

	mu       sync.Mutex
	env      []string
	noCheck  bool
	daemon   *os.Process // the last one seen
	commands []*Process  // running
}

// Option changes a new workspace.
type Option func(*Workspace)

// Env adds KEY=VALUE pairs to the environment of every command, and so sets the daemon's settings.
func Env(pairs ...string) Option {
	return func(w *Workspace) { w.env = append(w.env, pairs...) }
}

// Timeout replaces the three minutes after which the watchdog fails the test.
func Timeout(d time.Duration) Option { return func(w *Workspace) { w.timeout = d } }

// HomeAt uses another data directory, such as a backup. A relative path starts at the workspace's Dir.
func HomeAt(dir string) Option { return func(w *Workspace) { w.Home = w.Path(dir) } }

// HomeOnTmpfs puts the data directory on a disk of the given size, mounted at its parent directory.
func HomeOnTmpfs(size int64) Option {
	return func(w *Workspace) { w.Home = filepath.Join(w.Tmpfs("disk", size), "data") }
}

// OrdinaryUser runs every command as nobody if the tests run as root. The test's own process may
// then neither enter the mounts nor use Client: it has to act through commands.
func OrdinaryUser() Option {
	return func(w *Workspace) {
		if os.Geteuid() != 0 {
			return
		}
		nobody, err := user.Lookup("nobody")
		w.must(err)
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		w.User, w.account = nobody.Username, &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
		for _, dir := range []string{w.root, w.Dir, w.userHome()} {
			w.must(os.Chown(dir, uid, gid))
		}
		w.env = append(w.env, "GOCACHE=", "GOMODCACHE=", "GOENV=")
	}
}

// New makes a workspace that is checked and removed when the test ends. A test may have several.
func New(t testing.TB, options ...Option) *Workspace {
	t.Helper()
	w := newWorkspace(t, options...)
	t.Cleanup(w.watch())
	return w
}

func newWorkspace(t testing.TB, options ...Option) *Workspace {
	t.Helper()
	if os.Getenv(envRunDir) == "" {
		t.Fatal("TestMain has to call integration.Main")
	}
	w := &Workspace{t: t, timeout: 3 * time.Minute}
	me, err := user.Current()
	w.must(err)
	w.root, err = os.MkdirTemp(os.Getenv(envRunDir), "w")
	w.must(err)
	w.User, w.Home = me.Username, filepath.Join(w.root, "data")
	w.Place = Place{w: w, Dir: filepath.Join(w.root, "work")}
	w.ctx, w.cancel = context.WithCancel(context.Background())
	w.must(os.Chmod(w.root, 0o755))
	w.must(os.Mkdir(w.Dir, 0o755))
	w.must(os.Mkdir(w.userHome(), 0o755))
	for _, option := range options {
		option(w)
	}
	return w
}

func (w *Workspace) userHome() string { return filepath.Join(w.root, "home") }

func (w *Workspace) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// Context ends when the watchdog fires or the test is over. Give it to calls on Client.
func (w *Workspace) Context() context.Context { return w.ctx }

// Setenv changes the environment of later commands. A setting takes effect when the daemon next starts.
func (w *Workspace) Setenv(key, value string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.env = append(w.env, key+"="+value)
}

// Environ returns the environment of commands. Later entries win.
func (w *Workspace) Environ() []string {
	env := slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return slices.ContainsFunc([]string{"VENDOFS_", "XDG_", "GIT_", "MAKE"}, func(prefix string) bool {
			return strings.HasPrefix(pair, prefix)
		})
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Concat(env, []string{
		control.EnvHome + "=" + w.Home,
		"HOME=" + w.userHome(), "USER=" + w.User, "LOGNAME=" + w.User,
		"PATH=" + filepath.Dir(Binary()) + ":" + os.Getenv("PATH"),
		"LC_ALL=C.UTF-8",
		"GORACE=atexit_sleep_ms=0 log_path=" + filepath.Join(w.root, "race"),
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com",
		"GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=init.defaultBranch", "GIT_CONFIG_VALUE_0=main",
		"npm_config_update_notifier=false", "npm_config_audit=false", "npm_config_fund=false",
	}, w.env)
}

// NoCheck is for a test that damages the store or leaves the daemon unable to start. At its end
// the daemon is only killed, and its log searched for panics and races.
func (w *Workspace) NoCheck() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.noCheck = true
}

// Client returns a client of the daemon, which it starts if need be.
func (w *Workspace) Client() *control.Client {
	return control.NewClient(control.SocketIn(w.Home), func(context.Context) error {
		return w.Run("sessions").Err()
	})
}

// Session is a mounted session. As a Place, it is the root of the mount, so commands find the
// session from their directory.
type Session struct {
	Place
	Name string
}

// Mount opens or resumes the named session, at the directory of that name in the workspace.
// The flags are those of `vendofs mount`.
func (w *Workspace) Mount(name string, flags ...string) *Session {
	w.t.Helper()
	w.Must(append([]string{"mount", w.Path(name), "-s", name}, flags...)...)
	return &Session{Place: w.In(name), Name: name}
}

// Unmount unmounts the session. Its staged work stays.
func (s *Session) Unmount() {
	s.w.t.Helper()
	s.w.Must("unmount", s.Dir)
}

// Client returns a client whose calls act in the session.
func (s *Session) Client() *control.Client { return s.w.Client().In(s.Name, "") }

// Commit commits with the given arguments, which has to succeed.
func (s *Session) Commit(args ...string) control.CommitResult {
	s.w.t.Helper()
	return JSON[control.CommitResult](s.Must(append([]string{"commit", "--json"}, args...)...))
}

// Status returns the session's status.
func (s *Session) Status() control.StatusResult {
	s.w.t.Helper()
	return JSON[control.StatusResult](s.Must("status", "--json"))
}

// Tmpfs mounts a disk of size bytes in the workspace, and returns its path. It needs root.
func (w *Workspace) Tmpfs(name string, size int64) string {
	w.t.Helper()
	dir := w.Path(name)
	w.must(os.MkdirAll(dir, 0o755))
	w.mountTmpfs(dir, 0, size)
	return dir
}

// ResizeTmpfs changes the size of a disk from Tmpfs or HomeOnTmpfs, to no less than it holds.
func (w *Workspace) ResizeTmpfs(dir string, size int64) {
	w.t.Helper()
	w.mountTmpfs(dir, unix.MS_REMOUNT, size)
}

func (w *Workspace) mountTmpfs(dir string, flags uintptr, size int64) {
	w.t.Helper()
	if err := unix.Mount("tmpfs", dir, "tmpfs", flags, fmt.Sprintf("size=%d", size)); err != nil {
		w.t.Fatalf("mount a tmpfs at %s: %v (this test needs root, which `make test` gets through sudo)", dir, err)
	}
}

// Eventually waits until done returns true, and fails the test if that takes 30 seconds.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	if !pollFor(30*time.Second, done) {
		t.Fatalf("gave up waiting for %s", what)
	}
}

func pollFor(limit time.Duration, done func() bool) bool {
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
