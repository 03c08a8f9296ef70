package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"vendofs/control"
	"vendofs/fusefs"
	"vendofs/rowstore"
)

// meters holds what is counted as it happens. The rest is read when the metrics are asked for.
type meters struct{ set *metrics.Set }

func newMeters() *meters { return &meters{metrics.NewSet()} }

func (m *meters) observe(route string, began time.Time) {
	name := fmt.Sprintf("vendofs_request_duration_seconds{route=%q}", route)
	m.set.GetOrCreatePrometheusHistogramExt(name, []float64{0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60}).UpdateDuration(began)
}

func (m *meters) countCommit(result rowstore.Result, err error) {
	outcome := "ok"
	if _, conflict := errors.AsType[*rowstore.ConflictError](err); conflict {
		outcome = "conflict"
	} else if err != nil {
		outcome = "failed"
	} else if result.Commit == 0 {
		outcome = "empty"
	}
	m.set.GetOrCreateCounter(fmt.Sprintf("vendofs_commits_total{outcome=%q}", outcome)).Inc()
}

func (m *meters) countCollection(result control.GCResult, err error) {
	m.set.GetOrCreateCounter("vendofs_gc_freed_bytes_total").AddInt64(result.Bytes)
	outcome := "ok"
	if err != nil {
		outcome = "failed"
	}
	m.set.GetOrCreateCounter(fmt.Sprintf("vendofs_gc_runs_total{outcome=%q}", outcome)).Inc()
}

func (d *Daemon) writeMetrics(ctx context.Context, c control.Caller, _ control.None, w io.Writer) error {
	info, err := d.info(ctx, c, control.None{})
	if err != nil {
		return err
	}
	metrics.WriteGaugeUint64(w, fmt.Sprintf("vendofs_build_info{version=%q}", info.Version), 1)
	metrics.WriteGaugeUint64(w, `vendofs_sessions{state="open"}`, uint64(info.Sessions))
	metrics.WriteGaugeUint64(w, `vendofs_sessions{state="closed"}`, uint64(info.Closed))
	metrics.WriteGaugeUint64(w, "vendofs_mounts", uint64(len(info.Mounts)))
	metrics.WriteGaugeUint64(w, "vendofs_head_commit", info.Head)
	metrics.WriteGaugeUint64(w, "vendofs_content_bytes", uint64(info.Content))
	metrics.WriteGaugeUint64(w, "vendofs_free_bytes", uint64(info.Free))
	metrics.WriteGaugeUint64(w, "vendofs_open_questions", uint64(info.Questions))
	metrics.WriteGaugeUint64(w, "vendofs_problems", uint64(len(info.Problems)))
	metrics.WriteCounterUint64(w, "vendofs_ledger_append_failures_total", uint64(info.Ledger.AppendFailures))
	requests := fusefs.Requests()
	for _, op := range slices.Sorted(maps.Keys(requests)) {
		metrics.WriteCounterUint64(w, fmt.Sprintf("vendofs_fuse_requests_total{op=%q}", op), requests[op])
	}
	d.metrics.set.WritePrometheus(w)
	metrics.WriteProcessMetrics(w)
	metrics.WriteFDMetrics(w)
	return nil
}
