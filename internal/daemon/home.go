package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"vendofs/audit"
	"vendofs/control"
	"vendofs/fault"
	"vendofs/fusefs"
	"vendofs/internal/disk"
)

// format numbers the layout of the data directory and of everything in it.
const format = 1

// What the data directory holds.
const (
	formatFile    = "format"
	lockFile      = "lock"
	settingsFile  = "settings"
	storeFile     = "store.json"
	logFile       = "daemon.log"
	crashFile     = "crash.log"
	collectedFile = "collected" // its mtime is when garbage was last collected
	rowsFile      = "rows.db"
	contentDir    = "content"
	sessionsDir   = "sessions"
	scopesDir     = "scopes"
	approvalsDir  = "approvals"
	ledgerDir     = audit.DirName
	runDir        = "run" // sandboxes' sockets and mount points; emptied at each start
)

// lockPatience is how long a daemon waits for another that holds the lock to start or to stop.
const lockPatience = 2 * time.Minute

var errRunning = errors.New("a daemon is running there; `vendofs daemon stop` stops it")

// home is a data directory that this process has locked.
type home struct {
	dir  string // without symlinks
	lock *os.File
}

func (h home) path(elem ...string) string { return filepath.Join(h.dir, filepath.Join(elem...)) }

// lockHome creates the data directory if need be, and takes it for this process alone.
func lockHome(ctx context.Context, dir string) (home, error) {
	if _, err := checkFormat(dir); err != nil {
		return home{}, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return home{}, fmt.Errorf("create the data directory (%s chooses another): %w", control.EnvHome, err)
	}
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return home{}, err
	}
	h := home{dir: dir}
	if h.lock, err = os.OpenFile(h.path(lockFile), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return home{}, err
	}
	if err = h.takeLock(ctx); err == nil {
		err = h.prepare()
	}
	if err != nil {
		return home{}, errors.Join(err, h.lock.Close())
	}
	return h, nil
}

// checkFormat refuses a directory that this build must not touch, and says whether it is new.
func checkFormat(dir string) (fresh bool, err error) {
	// Listed before the format is read, since a daemon that races with this one writes that first.
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, fmt.Errorf("read the data directory: %w", err)
	}
	text, err := os.ReadFile(filepath.Join(dir, formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		harmless := []string{lockFile, settingsFile, formatFile + disk.TempSuffix, "lost+found"}
		for _, entry := range entries {
			if !slices.Contains(harmless, entry.Name()) {
				return false, fault.At(fault.Invalid, dir,
					"not a vendofs data directory, and not empty (it holds %q): set %s to a new or empty directory", entry.Name(), control.EnvHome)
			}
		}
		return true, nil
	} else if err != nil {
		return false, err
	}
	switch n, err := strconv.Atoi(strings.TrimSpace(string(text))); {
	case err != nil || n < 1:
		return false, fault.At(fault.Corrupt, filepath.Join(dir, formatFile), "it does not hold a format number")
	case n > format:
		return false, fault.At(fault.Invalid, dir,
			"the data directory has format %d, newer than the format %d of vendofs %s: upgrade vendofs", n, format, control.Version)
	}
	return false, nil
}

// takeLock waits out a daemon that is starting, stopping or killed, and gives way to one that serves.
func (h home) takeLock(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, lockPatience)
	defer cancel()
	for {
		if err := unix.Flock(int(h.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			return os.NewSyscallError("lock the data directory", err)
		}
		switch err := h.probe(ctx); {
		case err == nil:
			return &fault.Error{Kind: fault.Busy, Path: h.dir, Err: errRunning}
		case errors.Is(err, control.ErrKilled):
			if err := h.awaitKilled(ctx); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return fault.At(fault.Busy, h.dir, "another process holds the data directory, and does not answer on its socket")
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func (h home) prepare() error {
	fresh, err := checkFormat(h.dir)
	if err != nil {
		return err
	}
	if err := os.Chmod(h.dir, 0o700); err != nil {
		return err
	}
	if fresh {
		// The format goes last, since the next start does none of this again once that is there.
		if err := disk.SyncAncestors(h.dir); err != nil {
			return err
		}
		if err := writeFormat(h.dir); err != nil {
			return err
		}
	}
	if err := h.syncIfAbandoned(); err != nil {
		return err
	}
	for _, dir := range []string{sessionsDir, scopesDir, runDir} {
		if err := os.MkdirAll(h.path(dir), 0o700); err != nil {
			return err
		}
	}
	return disk.SyncDir(h.dir)
}

// syncIfAbandoned makes durable all that a daemon which was killed had only written. It is in the
// kernel's cache, where this one would find it and build on it. The lock's file is empty unless a
// daemon holds it or has abandoned it: a length takes no room on a full disk.
func (h home) syncIfAbandoned() error {
	info, err := h.lock.Stat()
	if err != nil {
		return err
	} else if info.Size() == 0 {
		return h.lock.Truncate(1)
	}
	return filepath.WalkDir(h.dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case path == h.path(runDir):
			return fs.SkipDir
		case err == nil && (entry.IsDir() || entry.Type().IsRegular()):
			err = disk.SyncFile(path)
		}
		if errors.Is(err, fs.ErrPermission) {
			return nil // reported by whatever needs it, and no reason to stop the rest
		}
		return err
	})
}

// release frees the data directory after an orderly stop.
func (h home) release() error {
	_ = h.lock.Truncate(0) // at worst the next start syncs everything
	return h.lock.Close()
}

func writeFormat(dir string) error {
	return disk.WriteFile(filepath.Join(dir, formatFile), fmt.Appendln(nil, format))
}

// lost reports whether the data directory has been removed or moved since it was locked.
func (h home) lost() bool {
	held, err := h.lock.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(h.path(lockFile))
	return errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(held, named)
}

// discard removes a directory, all at once as far as a crash can tell.
func (h home) discard(dir string) error {
	litter := h.path(runDir, filepath.Base(dir)+".removed")
	if err := os.Rename(dir, litter); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Durable first, or the directory could come back after its content has been swept.
	return errors.Join(disk.SyncDir(filepath.Dir(dir)), os.RemoveAll(litter))
}

// clearRun removes what the last daemon left in the run directory.
func (h home) clearRun() error {
	entries, err := os.ReadDir(h.path(runDir))
	for _, entry := range entries {
		path := h.path(runDir, entry.Name())
		if strings.HasSuffix(path, mountSuffix) {
			err = errors.Join(err, fusefs.Clear(path), os.Remove(path))
		} else {
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	return err
}

// keepCrashes sends the report of a crash, which a spawned daemon has no terminal for, to a file.
func (h home) keepCrashes() error {
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if info, err := os.Stat(h.path(crashFile)); err == nil && info.Size() > logMiB<<20 {
		flags |= os.O_TRUNC
	}
	f, err := os.OpenFile(h.path(crashFile), flags, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	return debug.SetCrashOutput(f, debug.CrashOptions{})
}
