package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"vendofs/control"
)

const mountType = "fuse.vendofs"

// watch starts the watchdog, and returns what ends the workspace.
func (w *Workspace) watch() (finish func()) {
	fired := make(chan struct{})
	watchdog := time.AfterFunc(w.timeout, func() {
		defer close(fired)
		stacks, err := w.goroutines()
		w.t.Errorf("still running after %v; killing the daemon, whose goroutines are (%v):\n%s", w.timeout, err, strings.Join(stacks, "\n\n"))
		w.abort()
	})
	return func() {
		defer func() {
			if !watchdog.Stop() {
				<-fired
			}
			w.abort()
			w.reportCrashes()
			w.remove()
		}()
		w.mu.Lock()
		running, noCheck := slices.Clone(w.commands), w.noCheck
		w.mu.Unlock()
		daemon := w.DaemonPID()
		for _, p := range running {
			if p.PID() != daemon {
				p.Kill()
			}
		}
		if _, err := os.Stat(w.Home); err != nil || noCheck || w.t.Failed() {
			return
		}
		if err := w.finalChecks(); err != nil {
			w.t.Errorf("at the end of the test: %v", err)
		}
	}
}

func (w *Workspace) finalChecks() error {
	outside := w.In("/")
	if err := outside.Run("check").Err(); err != nil {
		return err
	}
	daemon := w.lastDaemon()
	list := outside.Run("sessions", "--json")
	if err := list.Err(); err != nil {
		return err
	}
	sessions := JSON[control.SessionList](list).Sessions
	for _, s := range sessions {
		// A program that was just killed may hold the mount for a moment yet.
		if err := settle(func() error { return outside.Run("close", s.ID, "--discard").Err() }); err != nil {
			return err
		}
	}
	if err := settle(func() error { return w.leaks(daemon.Pid, sessions) }); err != nil {
		return err
	}
	if err := outside.Run("daemon", "stop").Err(); err != nil {
		return err
	}
	if !awaitExit(daemon) {
		return fmt.Errorf("the daemon (pid %d) is still there after `daemon stop`", daemon.Pid)
	}
	return nil
}

// settle gives something that ends in the background a few seconds to do so.
func settle(try func() error) (err error) {
	pollFor(5*time.Second, func() bool {
		err = try()
		return err == nil
	})
	return err
}

// leaks looks for what a daemon should not hold once all its sessions are closed.
func (w *Workspace) leaks(pid int, closed []control.Session) error {
	var found []string
	for _, m := range w.ownMounts() {
		if m.FSType == mountType {
			found = append(found, "the mount "+m.Mountpoint)
		}
	}
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, link := range links {
		file, _ := os.Readlink(link)
		ofSession := slices.ContainsFunc(closed, func(s control.Session) bool { return strings.Contains(file, s.ID) })
		if ofSession || file == fuseDevice || strings.HasPrefix(file, w.Home) && strings.HasSuffix(file, " (deleted)") {
			found = append(found, "a descriptor of "+file)
		}
	}
	if w.account == nil { // another user's socket is closed to this process
		stacks, err := w.goroutines()
		if err != nil {
			return err
		}
		for _, stack := range stacks {
			for _, owner := range []string{"\nvendofs/fusefs.", "\nvendofs/staging.", "\ngithub.com/hanwen/", "\nvendofs/control."} {
				if strings.Contains(stack, owner) && !strings.Contains(stack, "net/http/pprof") {
					found = append(found, stack)
					break
				}
			}
		}
	}
	if len(found) > 0 {
		return fmt.Errorf("with every session closed, the daemon has leaked\n%s", strings.Join(found, "\n"))
	}
	return nil
}

func (w *Workspace) ownMounts() []*mountinfo.Info {
	if strings.HasPrefix(w.Dir, w.root) {
		return mountsUnder(w.root)
	}
	return append(mountsUnder(w.root), mountsUnder(w.Dir)...) // a script's directory is elsewhere
}

func mountsUnder(dir string) []*mountinfo.Info {
	mounts, _ := mountinfo.GetMounts(mountinfo.PrefixFilter(dir))
	return mounts
}

// abort ends the daemon and every command, and frees whatever waits on a mount.
func (w *Workspace) abort() {
	w.cancel()
	daemon := w.lastDaemon()
	if daemon != nil {
		_ = daemon.Kill()
	}
	for _, m := range w.ownMounts() {
		if m.FSType == mountType {
			detachMount(m.Mountpoint)
		}
	}
	awaitExit(daemon)
}

func detachMounts(dir string) {
	for _, m := range slices.Backward(mountsUnder(dir)) {
		detachMount(m.Mountpoint)
	}
}

func detachMount(dir string) {
	if unix.Unmount(dir, unix.MNT_FORCE|unix.MNT_DETACH) != nil && os.Geteuid() != 0 {
		_ = exec.Command("fusermount3", "-uz", dir).Run()
	}
}

func (w *Workspace) reportCrashes() {
	reports, _ := filepath.Glob(filepath.Join(w.root, "race.*"))
	for _, report := range reports {
		data, _ := os.ReadFile(report)
		w.t.Errorf("the race detector reported:\n%s", data)
	}
	log := w.DaemonLog()
	for _, sign := range []string{"\npanic: ", "\nfatal error: ", "panic serving", "WARNING: DATA RACE"} {
		if at := strings.Index("\n"+log, sign); at >= 0 {
			w.t.Errorf("the daemon crashed:\n%.8000s", log[max(at-1, 0):])
			return
		}
	}
	if w.t.Failed() && log != "" {
		w.t.Logf("the end of the daemon's log:\n%s", log[max(len(log)-4000, 0):])
	}
}

func (w *Workspace) remove() {
	detachMounts(w.Dir)
	detachMounts(w.root)
	if os.RemoveAll(w.root) != nil { // tests leave read-only directories
		_ = exec.Command("chmod", "-R", "u+rwx", w.root).Run()
		_ = os.RemoveAll(w.root)
	}
}
