// Package approval puts questions to a person: whether a sealed change set may land, or anything else.
//
// A question waits in memory for its window, so that a crash inside the window ends it. After that it
// is parked on disk, and can be answered after any number of restarts. One answer counts, an approved
// change set lands at most once, and each step is recorded in the ledger, whose failures stop nothing.
// Which commits need approval, who may answer, and how a change set lands are left to the caller.
package approval

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"vendofs/audit"
	"vendofs/fault"
	"vendofs/rowstore"
)

// Config is what a desk works with.
type Config struct {
	Dir    string // holds the parked questions; its parent exists
	Ledger *audit.Ledger
	Window time.Duration
	// Land commits an approved change set, under the commit id l.Commit. Once it has the session's turn
	// it must give up if l.Withdrawn fails. No lock of the desk is held while it runs.
	Land func(ctx context.Context, l Landing) (rowstore.Result, error)
	// Find says whether the commit with that id landed (0 if not), and that otherwise it never will.
	Find func(ctx context.Context, commit uuid.UUID) (rowstore.Number, error)
	Log  *slog.Logger
}

// Desk holds the open questions. It is safe for concurrent use.
type Desk struct {
	Config
	stopping chan struct{}
	landings sync.WaitGroup

	mu       sync.Mutex // taken inside a session's turn, so never held while waiting for one
	open     map[string]*entry
	damaged  map[string]error // parked questions that cannot be read, by id
	unparked []string         // questions whose parking failed, and whose files may still be there
	watchers map[chan Event]struct{}
}

// entry is an open question. Its Question changes only in Parked.
type entry struct {
	Question
	waiters   int
	landing   chan struct{} // while an answer is being acted on; closed when that is over
	attempt   *attempt      // a late landing that may have happened
	withdrawn bool          // during the landing

	done    chan struct{} // closed once outcome and err are final
	outcome Outcome
	err     error
}

// Open loads the parked questions, and finishes any whose answer a crash interrupted. A damaged one
// does not fail it: see Check.
func Open(ctx context.Context, c Config) (*Desk, error) {
	if c.Log == nil {
		c.Log = slog.New(slog.DiscardHandler)
	}
	d := &Desk{
		Config: c, stopping: make(chan struct{}),
		open: map[string]*entry{}, damaged: map[string]error{}, watchers: map[chan Event]struct{}{},
	}
	if err := d.load(); err != nil {
		return nil, err
	}
	for _, e := range d.open {
		if e.attempt == nil {
			continue
		}
		n, err := d.Find(ctx, e.attempt.commit)
		if err != nil { // the next answer asks again
			d.Log.Warn("cannot tell yet whether an approved commit landed", "approval", e.ID, "error", err)
			break
		}
		d.conclude(e, n)
	}
	return d, nil
}

// Close parks every question that is waiting, lets landings finish, and ends the watches. Call it while
// sessions can still take a turn, and before waiting for the callers of Wait.
func (d *Desk) Close() {
	d.mu.Lock()
	if !d.stopped() {
		close(d.stopping)
	}
	for _, e := range d.open {
		if e.landing == nil {
			d.park(e)
		}
	}
	_ = d.removeUnparked() // the last try
	d.mu.Unlock()
	d.landings.Wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	for w := range d.watchers {
		d.dropWatcher(w)
	}
}

func (d *Desk) stopped() bool {
	select {
	case <-d.stopping:
		return true
	default:
		return false
	}
}

func errStopping() error {
	return fault.New(fault.Unavailable, "the daemon is stopping: try again")
}

func errNoQuestion(id string) error {
	return fault.New(fault.NotFound, "no open question has the id %q: it may have been answered, withdrawn or "+
		"ended by a crash; `vendofs approvals` lists the open ones", id)
}

// List returns the open questions, oldest first. Their slices are shared, and must not be changed.
func (d *Desk) List() []Question {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.list()
}

func (d *Desk) list() []Question {
	list := make([]Question, 0, len(d.open))
	for e := range maps.Values(d.open) {
		list = append(list, e.Question)
	}
	slices.SortFunc(list, func(a, b Question) int { return strings.Compare(a.ID, b.ID) }) // ids grow with time
	return list
}

// Get returns one open question.
func (d *Desk) Get(id string) (Question, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if e := d.open[id]; e != nil {
		return e.Question, nil
	}
	if err := d.damaged[id]; err != nil {
		return Question{}, err
	}
	return Question{}, errNoQuestion(id)
}

// Holds reports whether a session has an open question. Such a session must not be collected.
func (d *Desk) Holds(session string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.of(session)) > 0
}

func (d *Desk) of(session string) []*entry {
	var entries []*entry
	for _, e := range d.open {
		if e.Session == session {
			entries = append(entries, e)
		}
	}
	return entries
}

// end closes a question, whose ledger lines and files the caller has seen to.
func (d *Desk) end(e *entry, o Outcome, err error) {
	o.ID = e.ID
	e.outcome, e.err = o, err
	delete(d.open, e.ID)
	close(e.done)
	d.publish(Event{Question: e.Question, Outcome: o, Err: err})
}

// settle records the end of a question's window. Its id was fit for the ask, so only the append can
// fail, and the ledger counts that.
func (d *Desk) settle(e *entry, s audit.Settle) {
	s.ApprovalID = e.ID
	_, _ = d.Ledger.Settle(s)
}
