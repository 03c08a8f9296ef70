package staging

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"syscall"
	"time"

	"vendofs/content"
	"vendofs/fault"
	"vendofs/mounts"
	"vendofs/rowstore"
)

// This file holds the calls that read a session by path, for callers with no mount. Symlinks are
// not followed.

// Info describes a path.
type Info struct {
	Name   string
	Kind   rowstore.Kind
	Mode   uint16
	Size   int64
	Mtime  time.Time
	Target string
}

func (n *node) info(name string) Info {
	return Info{name, n.kind, n.mode, n.body.size + int64(len(n.target)), time.Unix(0, n.mtime), n.target}
}

// visit runs fn on the live node at a path.
func (s *Session) visit(path string, fn func(n *node, path string) error) error {
	path, err := mounts.Clean(path)
	if err != nil {
		return err
	}
	s.use()
	s.mu.Lock()
	defer s.mu.Unlock()
	n, err := s.walk(path)
	if n != nil {
		err = fn(n, path)
	} else if err == nil {
		err = mounts.Missing(path)
	}
	return fault.WithPath(path, err)
}

// Stat describes a path.
func (s *Session) Stat(_ context.Context, path string) (info Info, err error) {
	err = s.visit(path, func(n *node, path string) error {
		info = n.info(path[strings.LastIndexByte(path, '/')+1:])
		return nil
	})
	return info, err
}

// List describes what a directory holds, by name.
func (s *Session) List(_ context.Context, path string) (list []Info, err error) {
	err = s.visit(path, func(n *node, path string) error {
		if n.dir == nil {
			return errNotDirectory(path)
		}
		err := s.load(n)
		for name, l := range n.dir.names {
			list = append(list, l.node.info(name))
		}
		return err
	})
	slices.SortFunc(list, func(a, b Info) int { return strings.Compare(a.Name, b.Name) })
	return list, err
}

func errNotDirectory(path string) error { return fault.At(fault.Invalid, path, "not a directory") }

func errNotFile(path string, kind rowstore.Kind) error {
	if kind == rowstore.Dir {
		return fault.At(fault.Invalid, path, "is a directory")
	}
	return fault.At(fault.Invalid, path, "not a regular file")
}

// ReadFile copies part of a file, as it was at one instant, to w. A length of 0 is all the rest.
func (s *Session) ReadFile(ctx context.Context, path string, w io.Writer, offset, length int64) error {
	path, err := mounts.Clean(path)
	if err != nil {
		return err
	}
	if offset < 0 || length < 0 {
		return fault.At(fault.Invalid, path, "an offset or a length cannot be negative")
	}
	pins := s.Content.Begin()
	defer pins.Release()
	file, err := s.openFile(ctx, path, pins)
	if err != nil {
		return err
	}
	rest := max(file.Size()-offset, 0)
	if length == 0 || length > rest {
		length = rest
	}
	buf := make([]byte, max(min(length, content.ChunkSize), 1))
	_, err = io.CopyBuffer(struct{ io.Writer }{w}, io.NewSectionReader(file, offset, length), buf)
	return fault.WithPath(path, err)
}

func (s *Session) openFile(ctx context.Context, path string, pins *content.Batch) (file *io.SectionReader, err error) {
	if mounts.Locate(path).Zone == mounts.Host {
		return s.openHostFile(path)
	}
	err = s.Do(ctx, nil, func(t *Turn) error {
		e, err := t.Entry(path)
		switch {
		case err != nil:
			return err
		case e.Kind == rowstore.File && s.View().Rights.Mounts(path):
			pins.Pin(e.Content)
			file = s.Content.Reader(e.Content)
			return nil
		}
		return s.visit(path, func(n *node, _ string) error { return errNotFile(path, n.kind) })
	})
	return file, err
}

func (s *Session) openHostFile(path string) (file *io.SectionReader, err error) {
	stale := new(invalidation)
	defer s.invalidate(stale)
	if err := s.visit(path, func(n *node, _ string) error {
		s.syncHostName(n.names.parent, n.names.name, stale)
		return nil
	}); err != nil {
		return nil, err
	}
	err = s.visit(path, func(n *node, _ string) error {
		if n.kind != rowstore.File {
			return errNotFile(path, n.kind)
		}
		file = io.NewSectionReader(hostFile{s.host, path, *n.host}, 0, n.body.size)
		return nil
	})
	return file, err
}

func (h hostFile) ReadAt(buf []byte, off int64) (int, error) {
	err := h.read(buf, off)
	if errors.Is(err, syscall.ESTALE) {
		err = fault.At(fault.Conflict, h.path, "the file changed while it was being read")
	}
	if err != nil {
		return 0, err
	}
	return len(buf), nil
}
