package approval

// watchBuffer is how far a watcher may fall behind.
const watchBuffer = 1024

// Event says that a question was asked, parked or ended.
type Event struct {
	Question Question
	Outcome  Outcome
	Err      error // why an allowed commit did not land, or a question could not be parked
}

// Watch returns the open questions and the events from then on, until stop is called. The channel is
// closed when the desk is, or when its reader has fallen too far behind to be told everything.
func (d *Desk) Watch() (open []Question, events <-chan Event, stop func()) {
	w := make(chan Event, watchBuffer)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.watchers[w] = struct{}{}; d.stopped() {
		d.dropWatcher(w)
	}
	return d.list(), w, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.dropWatcher(w)
	}
}

func (d *Desk) publish(event Event) {
	for w := range d.watchers {
		select {
		case w <- event:
		default:
			d.dropWatcher(w)
		}
	}
}

func (d *Desk) dropWatcher(w chan Event) {
	if _, ok := d.watchers[w]; ok {
		delete(d.watchers, w)
		close(w)
	}
}
