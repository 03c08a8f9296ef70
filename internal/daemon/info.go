package daemon

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"vendofs/control"
)

const (
	// lowSpace is how little free space makes a problem.
	lowSpace = 64 << 20
	// storePatience is how long a status waits for the store, since it is asked for when things hang.
	storePatience = 2 * time.Second
)

// info waits for no session.
func (d *Daemon) info(ctx context.Context, _ control.Caller, _ control.None) (control.DaemonInfo, error) {
	stats, last := d.ledger.Stats(), d.collector.last.Load()
	info := control.DaemonInfo{
		PID: os.Getpid(), Version: control.Version, Home: control.Path(d.home.dir), Log: control.Path(d.home.path(logFile)),
		Started: d.started, Store: d.storeKind(), Content: d.stores.Content.Size(), Questions: len(d.desk.List()),
		LastGC: last.when, Settings: d.settings.shown,
		Ledger: control.LedgerInfo{
			Pending: stats.Pending, Decided: stats.Decided, Inconsistent: stats.Inconsistent,
			CorruptLines: stats.CorruptLines, AppendFailures: stats.AppendFailures,
		},
	}
	problem := func(format string, args ...any) { info.Problems = append(info.Problems, fmt.Sprintf(format, args...)) }

	info.Sessions, info.Closed = d.sessions.count()
	mounted := d.sessions.mountPoints()
	for _, dir := range slices.Sorted(maps.Keys(mounted)) {
		info.Mounts = append(info.Mounts, control.Mounted{Dir: control.Path(dir), Session: mounted[dir].name()})
	}

	ctx, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	head, err := d.stores.Rows.Newest(ctx)
	if info.Head = uint64(head); err != nil {
		problem("the store cannot be read: %v", err)
	}
	var disk unix.Statfs_t
	if unix.Statfs(d.home.dir, &disk) == nil {
		if info.Free = int64(disk.Bavail) * disk.Frsize; info.Free < lowSpace {
			problem("only %s is free on the data directory's disk", humanize.IBytes(uint64(info.Free)))
		}
	}
	if stats.AppendFailures > 0 {
		problem("%d records could not be added to the audit ledger, the last because: %s", stats.AppendFailures, stats.LastFailure)
	}
	if last.err != nil {
		problem("garbage was not collected: %v", last.err)
	}
	for _, s := range d.sessions.all() {
		if trouble := s.trouble(); trouble != "" {
			problem("session %s: %s", s.name(), trouble)
		}
		for _, err := range s.history.knownDamage() {
			problem("session %s: %v", s.name(), err)
		}
	}
	for name, s := range d.scopes.byName.Range {
		for _, err := range s.(*scope).knownDamage() {
			problem("scope %s: %v", name, err)
		}
	}
	return info, nil
}
