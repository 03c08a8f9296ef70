package daemon

import (
	"context"
	"io"

	"vendofs/content"
	"vendofs/control"
	"vendofs/fault"
	"vendofs/mounts"
	"vendofs/rowstore"
)

func (c call) commitLog(ctx context.Context, r control.LogRequest) (result control.LogResult, err error) {
	if r.Limit < 0 {
		return result, fault.New(fault.Invalid, "the limit %d is below zero", r.Limit)
	}
	rows, caller := c.d.stores.Rows, c.work.Caller()
	var path string
	if r.Path != "" {
		if path, err = c.workspacePath(r.Path); err != nil {
			return result, err
		}
		result.Path = control.Path(path)
	}
	if path == "/" {
		path = ""
	}
	if path != "" && path != mounts.OrgsRoot {
		revisions, err := rows.Revisions(ctx, caller, path, r.Limit)
		if err != nil {
			return result, err
		}
		for _, v := range revisions {
			result.Revisions = append(result.Revisions, control.Revision{
				Revision: v.Rev, Commit: uint64(v.Commit), Author: v.By.Author, Time: v.By.Time, Message: v.By.Message,
				Deleted: !v.Exists(), Kind: kindOf(v.Kind), Size: v.Content.Size,
			})
		}
	}
	commits, err := rows.Log(ctx, caller, path, r.Limit)
	for _, commit := range commits {
		result.Commits = append(result.Commits, commitInfo(commit))
	}
	return result, err
}

func commitInfo(c rowstore.Commit) control.CommitInfo {
	return control.CommitInfo{Commit: uint64(c.Number), Author: c.Author, Time: c.Time, Message: c.Message, Paths: control.Paths(c.Paths)}
}

func (c call) show(ctx context.Context, r control.ShowRequest, w io.Writer) error {
	path, err := c.workspacePath(r.Path)
	if err != nil {
		return err
	}
	files := c.d.stores.Content
	pins := files.Begin()
	defer pins.Release()
	v, err := c.d.stores.Rows.Show(ctx, c.work.Caller(), path, r.Rev)
	switch {
	case err != nil:
		return err
	case v.Kind == rowstore.Dir:
		return fault.At(fault.Invalid, path, "it is a directory: `vendofs log` lists the commits below it")
	case v.Kind == rowstore.Symlink:
		_, err = io.WriteString(w, v.Target)
	default:
		pins.Pin(v.Content)
		_, err = io.CopyBuffer(struct{ io.Writer }{w}, files.Reader(v.Content), make([]byte, min(v.Content.Size+1, content.ChunkSize)))
	}
	return fault.WithPath(path, err)
}
