package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"vendofs/audit"
	"vendofs/control"
	"vendofs/fault"
	"vendofs/history"
	"vendofs/internal/disk"
)

func (d *Daemon) backup(ctx context.Context, c control.Caller, r control.BackupRequest) (control.BackupResult, error) {
	dir, err := d.outsideMounts(string(r.Dir), c.Cwd)
	if err != nil {
		return control.BackupResult{}, err
	}
	d.collector.running.Lock()
	defer d.collector.running.Unlock()
	if err := checkEmpty(dir, "a backup overwrites nothing"); err != nil {
		return control.BackupResult{}, err
	}
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700)); err != nil {
		return control.BackupResult{}, badDir(dir, err)
	}
	result, err := d.backUpInto(ctx, dir)
	if err != nil {
		for _, name := range []string{formatFile, sessionsDir, scopesDir, rowsFile, approvalsDir, ledgerDir, contentDir, settingsFile, storeFile} {
			d.warn("cannot remove an unfinished backup", os.RemoveAll(filepath.Join(dir, name)))
		}
		return control.BackupResult{}, fmt.Errorf("no backup was made in %s: %w", dir, err)
	}
	d.log.Info("backup written", "dir", dir, "sessions", result.Sessions)
	return result, nil
}

// backUpInto copies what refers before what is referred to. Nothing is collected meanwhile, so
// each later copy holds all that the earlier ones need.
func (d *Daemon) backUpInto(ctx context.Context, dir string) (result control.BackupResult, err error) {
	result.Dir = control.Path(dir)
	if err := errors.Join(disk.MakeDir(filepath.Join(dir, sessionsDir)), disk.MakeDir(filepath.Join(dir, scopesDir))); err != nil {
		return result, err
	}
	var notes []string
	for _, s := range d.sessions.all() {
		if s.record().ReadOnly {
			continue
		}
		switch err := s.backUp(ctx, filepath.Join(dir, sessionsDir, s.id)); {
		case fault.Is(err, fault.NotFound): // its making failed meanwhile
			continue
		case errors.Is(err, errCopiedDamaged):
			notes = append(notes, fmt.Sprintf("The session %q is damaged, and was copied as it is.", s.name()))
		case err != nil:
			return result, fmt.Errorf("the session %q: %w", s.name(), err)
		}
		result.Sessions++
	}
	err = d.eachScope(func(name string, s *scope) error {
		return s.use(func(open *history.Scope) error { return open.CopyTo(filepath.Join(dir, scopesDir, name)) })
	})
	if err != nil {
		return result, err
	}
	note, err := d.backUpRows(dir)
	if err != nil {
		return result, err
	}
	result.Note = strings.TrimSpace(strings.Join(append(notes, note), " "))
	for _, step := range []func() error{
		func() error { return d.desk.Backup(filepath.Join(dir, approvalsDir)) },
		func() error { return audit.Backup(d.home.path(ledgerDir), filepath.Join(dir, ledgerDir)) },
		func() error { return d.stores.Content.Backup(filepath.Join(dir, contentDir)) },
		func() error { return d.home.copyIfThere(settingsFile, dir) },
		func() error { return d.home.backUpBinding(dir) },
		ctx.Err,
		// The format goes last: without it, no daemon takes an unfinished backup for a data directory.
		func() error { return errors.Join(writeFormat(dir), disk.SyncAncestors(dir)) },
	} {
		if err := step(); err != nil {
			return result, err
		}
	}
	return result, nil
}

var errCopiedDamaged = errors.New("the session is damaged, and was copied as it is")

// backUp writes the session into dir, with nothing to mount.
func (s *session) backUp(ctx context.Context, dir string) error {
	loaded := false
	err := s.inspect(ctx, func() error {
		loaded = true
		if err := disk.MakeDir(dir); err != nil {
			return err
		}
		if err := s.copyTo(ctx, dir, (*history.Scope).CopyTo, nil); err != nil {
			return err
		}
		rec := s.record()
		rec.Mount = ""
		return rec.write(dir)
	})
	if loaded || !fault.Is(err, fault.Corrupt) {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := errors.Join(os.CopyFS(dir, os.DirFS(s.dir)), syncFilesystem(dir)); err != nil {
		return err
	}
	return errCopiedDamaged
}

func syncFilesystem(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return os.NewSyscallError("syncfs", unix.Syncfs(int(f.Fd())))
}

func (h home) copyIfThere(name, dir string) error {
	data, err := os.ReadFile(h.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return disk.WriteFile(filepath.Join(dir, name), data)
}
