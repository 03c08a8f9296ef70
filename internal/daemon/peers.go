package daemon

import (
	"context"
	"time"

	"github.com/google/uuid"

	"vendofs/content"
	"vendofs/control"
	"vendofs/fault"
	"vendofs/rowstore"
)

const (
	// publishEvery is how often a daemon tells the others what it needs. Until then they keep all
	// that has been committed since it last did.
	publishEvery = 10 * time.Minute
	// leavePatience is how long a stop waits for the store.
	leavePatience = 3 * time.Second
)

// listNeeds lists what this daemon needs of a shared store. A rewind may meanwhile take up content
// that is not on this disk, so pins count too.
func (d *Daemon) listNeeds(ctx context.Context) rowstore.ListNeeds {
	return func(keep func(content.Ref)) (snapshots []rowstore.Snapshot, err error) {
		pinned := d.stores.Content.PinnedDuring(func() { snapshots, err = d.ownNeeds(ctx, keep) })
		for _, ref := range pinned {
			keep(ref)
		}
		return snapshots, err
	}
}

func (d *Daemon) publishWhenDue() {
	for {
		d.collector.running.Lock()
		err := d.stores.Rows.Publish(d.ctx, d.listNeeds(d.ctx))
		if d.collector.running.Unlock(); d.ctx.Err() == nil {
			d.warn("cannot tell other daemons what the sessions need", err)
		}
		select {
		case <-d.ctx.Done():
			return
		case <-time.After(publishEvery):
		}
	}
}

// leave lets other daemons remove all that the sessions, which are at rest, do not need.
func (d *Daemon) leave() {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(d.ctx), leavePatience)
	defer cancel()
	d.warn("cannot tell other daemons that this one stops", d.stores.Rows.Leave(ctx, d.listNeeds(ctx)))
}

func errNotShared() error {
	return fault.New(fault.Invalid, "the store is embedded, so no other daemon shares it")
}

func (d *Daemon) peers(ctx context.Context, _ control.Caller, _ control.None) (list control.PeerList, err error) {
	if !d.stores.Remote {
		return list, errNotShared()
	}
	peers, err := d.stores.Rows.Peers(ctx)
	for _, p := range peers {
		list.Daemons = append(list.Daemons, control.Peer{ID: p.ID.String(), Name: p.Name, Seen: p.Seen, Floor: uint64(p.Floor), Self: p.Self})
	}
	return list, err
}

func (d *Daemon) forget(ctx context.Context, c control.Caller, r control.ForgetRequest) (control.PeerList, error) {
	if !d.stores.Remote {
		return control.PeerList{}, errNotShared()
	}
	id, err := uuid.Parse(r.ID)
	if err != nil {
		return control.PeerList{}, fault.New(fault.Invalid, "%q is not a daemon's id: `vendofs store daemons` lists them", r.ID)
	}
	if err := d.stores.Rows.Forget(ctx, id); err != nil {
		return control.PeerList{}, err
	}
	d.log.Info("daemon forgotten", "id", id)
	return d.peers(ctx, c, control.None{})
}
