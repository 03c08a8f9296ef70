// Package audit is the approval ledger: an append-only file of JSON lines that says who was asked
// what, what they answered, and what a crash cut short.
//
// The ledger is evidence. It writes only what its caller states or earlier lines prove, syncs each
// line, and chains the lines by hash. It fails to open if it cannot be read, but a failed append
// fails nobody: it is logged and counted, and is no fact. Asking people, and acting on their
// answers, is left to the caller.
package audit

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"vendofs/fault"
)

// Writer appends to a ledger's file.
type Writer interface {
	io.WriteCloser
	Sync() error
}

// Options are a ledger's clock and log. The zero value is the system's clock and no log.
type Options struct {
	Now func() time.Time
	Log *slog.Logger
}

// Stats are the counts of this start's convergence, and the appends that failed since.
type Stats struct {
	Pending        int    `json:"pending"`
	Decided        int    `json:"decided"`
	Inconsistent   int    `json:"inconsistent"`
	CorruptLines   int    `json:"corruptLines"`
	AppendFailures int    `json:"appendFailures"`
	LastFailure    string `json:"lastFailure,omitempty"`
}

// Ledger is an open ledger. It is safe for concurrent use.
//
// The methods that record say whether the line is durable. They fail only for a malformed record.
type Ledger struct {
	opts Options

	mu    sync.Mutex
	out   Writer
	torn  bool              // the file may not end in a synced newline
	prev  [sha256.Size]byte // of the last intact line; zero before the first
	legs  map[string]bool   // tasks with a tracked ask in this process, and no leg_closed since
	facts facts
	stats Stats
}

// New replays past, which is all that out holds, and judges the asks that it leaves open.
func New(past io.Reader, out Writer, opts Options) (*Ledger, error) {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	if opts.Log == nil {
		opts.Log = slog.New(slog.DiscardHandler)
	}
	l := &Ledger{opts: opts, out: out, legs: map[string]bool{}, facts: newFacts()}
	var last []byte
	var err error
	l.torn, err = scan(past, func(line scanned) error {
		if line.Err != nil {
			l.stats.CorruptLines++
		} else {
			l.facts.learn(line.record)
			last = append(last[:0], line.Text...)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if last != nil {
		l.prev = sha256.Sum256(last)
	}
	l.judge()
	opts.Log.Info("approval ledger converged", "pending", l.stats.Pending, "decided", l.stats.Decided,
		"inconsistent", l.stats.Inconsistent, "corruptLines", l.stats.CorruptLines)
	return l, nil
}

// Close closes the ledger's writer.
func (l *Ledger) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.out.Close()
}

// Stats returns the counts so far.
func (l *Ledger) Stats() Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.stats
}

// Ask records a question. It refuses the id of one that is still open or parked.
func (l *Ledger) Ask(a Ask) (recorded bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.facts.knows(a.ApprovalID) {
		return false, fault.New(fault.Exists, "the ledger already has an ask with the id %q: use a new one", a.ApprovalID)
	}
	a.MintedAtMs = l.stamp(a.MintedAtMs)
	if recorded, err = l.append(a); err == nil && a.LegTracked {
		l.legs[a.TaskID] = true
	}
	return recorded, err
}

// Settle records the end of a wait. Only an ask's first one counts.
func (l *Ledger) Settle(s Settle) (recorded bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s.SettledAtMs = l.stamp(s.SettledAtMs)
	return l.append(s)
}

// CloseLeg records that a task has acted on its answers. It writes nothing unless the task has made
// a tracked ask in this process since its last leg closed.
func (l *Ledger) CloseLeg(taskID string) (recorded bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.legs[taskID] {
		return false
	}
	delete(l.legs, taskID)
	recorded, _ = l.append(legClosed{TaskID: taskID, ClosedAtMs: l.stamp(0)}) // its id was fit for the ask
	return recorded
}

func (l *Ledger) stamp(ms int64) int64 {
	if ms == 0 {
		return l.opts.Now().UnixMilli()
	}
	return ms
}

// encode makes r's line, and reads it back so that this run learns exactly what the next one will.
func (l *Ledger) encode(r record) ([]byte, record, error) {
	body, err := json.Marshal(r)
	if err != nil {
		return nil, nil, err
	}
	line := fmt.Appendf(nil, `{"kind":%q,%s,"prev":%q}`, r.kind(), body[1:len(body)-1], hex.EncodeToString(l.prev[:]))
	if len(line) > MaxLine {
		return nil, nil, tooLong(len(line))
	}
	parsed, err := new(object).parse(line)
	if err != nil {
		return nil, nil, fault.New(fault.Invalid, "bad %s record: %w", r.kind(), err)
	}
	return line, parsed, nil
}

func (l *Ledger) append(r record) (recorded bool, err error) {
	line, fact, err := l.encode(r)
	if err != nil {
		return false, err
	}
	if failure := l.writeLine(line); failure != nil {
		l.stats.AppendFailures++
		l.stats.LastFailure = failure.Error()
		l.opts.Log.Error("approval ledger: a record was not written", "record", string(line), "error", failure)
	} else {
		l.facts.learn(fact)
		recorded = true
	}
	return recorded, nil
}

func (l *Ledger) writeLine(line []byte) error {
	if l.torn {
		if _, err := l.write([]byte{'\n'}); err != nil {
			return fmt.Errorf("ending a torn line: %w", err)
		}
	}
	n, err := l.write(append(line, '\n'))
	if n >= len(line) {
		l.prev = sha256.Sum256(line) // readers will find it intact, failure or not
	}
	return err
}

// write completes and syncs bytes that end in a newline.
func (l *Ledger) write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		if n, err = l.out.Write(p[written:]); n == 0 && err == nil {
			err = io.ErrNoProgress
		}
		written += n
	}
	if err == nil {
		err = l.out.Sync()
	}
	if written > 0 {
		l.torn = err != nil
	}
	return written, err
}
