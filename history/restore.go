package history

import (
	"errors"
	"io"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path"
	"slices"
	"syscall"

	"github.com/google/uuid"

	"vendofs/content"
	"vendofs/fault"
)

// errOccupied says that a directory which has to go holds files that are not the rewind's.
var errOccupied = errors.New("the directory is not empty")

// Restore replaces each file atomically, and goes on past those that fail. It leaves alone a path
// that has changed since the Capture before it, which no checkpoint could bring back.
func (d *Directory) Restore(want map[string]State, dryRun bool) (Restored, error) {
	var steps []Difference
	for _, name := range slices.Sorted(maps.Keys(want)) {
		if now := d.captured[name]; !now.Same(want[name]) {
			steps = append(steps, Difference{name, now, want[name]})
		}
	}
	failed := map[string]error{}
	parentsFirst, childrenFirst := slices.All(steps), slices.Backward(steps)
	each := func(order iter.Seq2[int, Difference], applies func(Difference) bool, do func(location, Difference) error) {
		for _, step := range order {
			if failed[step.Path] == nil && applies(step) {
				if failed[step.Path] = d.at(step, do); step.From.Kind == Symlink || step.To.Kind == Symlink {
					clear(d.parents)
				}
			}
		}
	}
	if dryRun {
		each(childrenFirst, inTheWay, func(l location, step Difference) error {
			return l.vacated(step, func(child string) bool {
				s, wanted := want[child]
				return wanted && s.Kind == Absent && failed[child] == nil
			})
		})
	} else {
		each(parentsFirst, staysDir, location.unlock)
		each(childrenFirst, inTheWay, d.clear)
		each(parentsFirst, isMade, d.put)
		each(childrenFirst, endsAsDir, location.finish)
	}

	var result Restored
	for _, step := range steps {
		switch err := failed[step.Path]; {
		case err == nil:
			result.Changed = append(result.Changed, step)
		case errors.Is(err, errOccupied):
			result.Skipped = append(result.Skipped, step.Path)
		default:
			result.Failed = append(result.Failed, fault.WithPath(step.Path, err))
		}
	}
	return result, nil
}

// at runs do where a step's path leads now, which earlier steps may have changed.
func (d *Directory) at(step Difference, do func(location, Difference) error) error {
	l, err := d.locate(step.Path)
	if err != nil {
		return err
	}
	defer l.close()
	if l.root == nil || l.origin != step.To.Origin {
		return fault.New(fault.Forbidden, "it lies outside the root, and its parent is no longer the same directory")
	}
	return do(l, step)
}

// vacated foretells errOccupied, given which children go.
func (l location) vacated(step Difference, goes func(child string) bool) error {
	if step.From.Kind != Dir {
		return nil
	}
	children, err := l.list()
	for _, child := range children {
		if !goes(path.Join(step.Path, child.Name())) {
			return errOccupied
		}
	}
	return err
}

// unlock opens to its owner a directory whose mode is about to be set anyway.
func (l location) unlock(step Difference) error {
	return l.root.Chmod(l.name, fileMode(step.From.Mode|0o700))
}

// unchanged fails unless the path is still as it was captured.
func (l location) unchanged(was State) error {
	now, err := l.read(content.Sum)
	if err == nil && !now.Same(was) {
		return fault.New(fault.Conflict, "it changed during the rewind, and was left as it is")
	}
	return err
}

func staysDir(step Difference) bool { return step.From.Kind == Dir && step.To.Kind == Dir }

func endsAsDir(step Difference) bool { return step.To.Kind == Dir }

func isMade(step Difference) bool { return step.To.Kind != Absent && !staysDir(step) }

// inTheWay reports whether what is there has to be removed, since no rename will replace it.
func inTheWay(step Difference) bool {
	return step.From.Kind != Absent && (step.To.Kind == Absent || (step.From.Kind == Dir) != (step.To.Kind == Dir))
}

func (d *Directory) clear(l location, step Difference) error {
	if err := d.store.Verify(step.To.Content); err != nil { // nothing makes way for what cannot come
		return err
	}
	if err := l.unchanged(step.From); err != nil {
		return err
	}
	if err := l.root.Remove(l.name); errors.Is(err, syscall.ENOTEMPTY) {
		return errOccupied
	} else if err != nil {
		return err
	}
	return l.syncParent()
}

func (d *Directory) put(l location, step Difference) error {
	if inTheWay(step) {
		step.From = State{}
	}
	if err := l.root.MkdirAll(path.Dir(l.name), 0o755); err != nil {
		return err
	}
	if step.To.Kind == Dir {
		if err := l.root.Mkdir(l.name, 0o700); err != nil {
			return err
		}
		return l.syncParent()
	}
	temp := path.Join(path.Dir(l.name), ".vendofs-"+uuid.NewString())
	var err error
	if step.To.Kind == Symlink {
		err = l.root.Symlink(step.To.Target, temp)
	} else {
		err = d.writeFile(l, temp, step.To)
	}
	if err == nil {
		err = l.unchanged(step.From)
	}
	if err == nil {
		err = l.root.Rename(temp, l.name)
	}
	if err != nil {
		_ = l.root.Remove(temp) // it may never have been made
		return err
	}
	return l.syncParent()
}

// writeFile durably makes the file that is to replace l, with holes where the content has them.
func (d *Directory) writeFile(l location, temp string, s State) (err error) {
	chunks, err := d.store.Chunks(s.Content)
	if err != nil {
		return err
	}
	f, err := l.root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	for _, chunk := range chunks {
		at := chunk * content.ChunkSize
		if _, err := io.Copy(io.NewOffsetWriter(f, at), io.NewSectionReader(d.store.Reader(s.Content), at, content.ChunkSize)); err != nil {
			return err
		}
	}
	if err := f.Truncate(s.Content.Size); err != nil {
		return err
	}
	if old, err := l.root.Lstat(l.name); err == nil {
		owner := old.Sys().(*syscall.Stat_t)
		_ = f.Chown(int(owner.Uid), int(owner.Gid)) // kept where the daemon's user may
	}
	if err := f.Chmod(fileMode(s.Mode)); err != nil {
		return err
	}
	return f.Sync()
}

// finish gives a directory its mode, now that its children are in place.
func (l location) finish(step Difference) error {
	return l.root.Chmod(l.name, fileMode(step.To.Mode))
}

func (l location) syncParent() error {
	f, err := l.root.OpenFile(path.Dir(l.name), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func fileMode(mode uint16) fs.FileMode {
	m := fs.FileMode(mode) & fs.ModePerm
	for bit, flag := range map[uint16]fs.FileMode{0o4000: fs.ModeSetuid, 0o2000: fs.ModeSetgid, 0o1000: fs.ModeSticky} {
		if mode&bit != 0 {
			m |= flag
		}
	}
	return m
}
