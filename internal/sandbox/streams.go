package sandbox

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sync/errgroup"
	"golang.org/x/term"
)

// streams are what the command gets in place of the caller's. Given the caller's terminal it could type
// into the caller's shell, and given a file it could open that again, for writing, through /proc.
type streams struct {
	files    [3]*os.File
	terminal *terminal  // nil if none of the caller's streams is one
	made     []*os.File // our copies of the ends that the command gets
	copies   errgroup.Group
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

func connect(stdio Stdio) (*streams, error) {
	s := &streams{}
	var err error
	if isTerminal(stdio.In) || isTerminal(stdio.Out) || isTerminal(stdio.Err) {
		if s.terminal, err = openTerminal(stdio); err != nil {
			return nil, err
		}
		s.made = append(s.made, s.terminal.inner)
		s.copies.Go(s.terminal.relay)
	}
	var infos [3]fs.FileInfo
	for i, f := range []*os.File{stdio.In, stdio.Out, stdio.Err} {
		switch infos[i], err = f.Stat(); {
		case err != nil:
		case isTerminal(f):
			s.files[i] = s.terminal.inner
		case infos[i].Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0:
			s.files[i] = f
		case i == 0:
			s.files[i], err = s.feed(f)
		case i == 2 && os.SameFile(infos[1], infos[2]):
			s.files[i] = s.files[1] // one pipe keeps the order
		default:
			s.files[i], err = s.drain(f)
		}
		if err != nil {
			return nil, errors.Join(err, s.wait())
		}
	}
	return s, nil
}

func (s *streams) feed(from *os.File) (*os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s.made = append(s.made, r)
	s.copies.Go(func() error {
		defer w.Close()
		// nohup leaves an input that cannot be read.
		if _, err := io.Copy(w, from); err != nil && !errors.Is(err, syscall.EPIPE) && !errors.Is(err, syscall.EBADF) {
			return fmt.Errorf("the command's input was cut short: %w", err)
		}
		return nil
	})
	return r, nil
}

func (s *streams) drain(to *os.File) (*os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s.made = append(s.made, w)
	s.copies.Go(func() error {
		defer r.Close()
		if _, err := io.Copy(to, r); err != nil {
			return fmt.Errorf("the command's output was cut short: %w", err)
		}
		return nil
	})
	return w, nil
}

// release closes our copies of the command's ends, so that each stream ends when the command does.
func (s *streams) release() {
	for _, f := range s.made {
		_ = f.Close()
	}
	s.made = nil
}

// wait returns when all output has been passed on, and the terminal is as it was.
func (s *streams) wait() error {
	s.release()
	return s.copies.Wait()
}
