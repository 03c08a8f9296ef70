package rowstore

import "context"

// watchPage is how many commits Since looks at in one call.
const watchPage = 256

// Changed returns a channel that is closed once there may be a newer commit. Take it before
// reading, so that no commit falls in between.
func (s *Store) Changed() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}

func (s *Store) announce() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.changed)
	s.changed = make(chan struct{})
}

// Since returns the next few commits after a cursor, oldest first, as far as the caller may view
// them now. A nil caller is the operator, who sees all. The cursor that it returns is the last
// commit looked at, and stays the same once there are no more.
func (s *Store) Since(ctx context.Context, c *Caller, cursor Number) (commits []Commit, next Number, err error) {
	err = s.view(ctx, func(t *tx) error {
		v, err := t.sight(c)
		if err != nil {
			return err
		}
		if err := t.checkCommitted(cursor); err != nil {
			return err
		}
		st, err := t.state()
		if err != nil {
			return err
		}
		next = min(st.head, cursor+watchPage)
		if commits, err = t.commits(cursor, next); err != nil {
			return err
		}
		commits, err = t.withPaths(commits, v.sees)
		return err
	})
	if err != nil {
		return nil, cursor, err
	}
	return commits, next, nil
}
