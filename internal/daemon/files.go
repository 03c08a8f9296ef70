package daemon

import (
	"context"
	"io"

	"vendofs/control"
	"vendofs/fault"
	"vendofs/staging"
)

func fileInfo(info staging.Info) control.FileInfo {
	return control.FileInfo{
		Name: control.Path(info.Name), Kind: kindOf(info.Kind), Mode: info.Mode,
		Size: info.Size, Mtime: info.Mtime, Target: control.Path(info.Target),
	}
}

func (c call) stat(ctx context.Context, r control.PathRequest) (control.FileInfo, error) {
	path, err := c.workspacePath(r.Path)
	if err != nil {
		return control.FileInfo{}, err
	}
	info, err := c.work.Stat(ctx, path)
	return fileInfo(info), err
}

func (c call) readDir(ctx context.Context, r control.PathRequest) (control.Listing, error) {
	var listing control.Listing
	path, err := c.workspacePath(r.Path)
	if err != nil {
		return listing, err
	}
	entries, err := c.work.List(ctx, path)
	for _, info := range entries {
		listing.Entries = append(listing.Entries, fileInfo(info))
	}
	return listing, err
}

func (c call) readFile(ctx context.Context, r control.ReadRequest, w io.Writer) error {
	if r.Offset < 0 || r.Length < 0 {
		return fault.New(fault.Invalid, "an offset or a length cannot be below zero")
	}
	path, err := c.workspacePath(r.Path)
	if err != nil {
		return err
	}
	return c.work.ReadFile(ctx, path, w, r.Offset, r.Length)
}

func (d *Daemon) writeFile(ctx context.Context, caller control.Caller, r control.WriteRequest, body io.Reader) (control.FileInfo, error) {
	if r.Mode > 0o7777 {
		return control.FileInfo{}, fault.New(fault.Invalid, "the mode %d holds more than permission bits: 420 is 0644, and 493 is 0755", r.Mode)
	}
	c, err := d.enter(ctx, caller)
	if err != nil {
		return control.FileInfo{}, err
	}
	defer c.release()
	path, err := c.workspacePath(r.Path)
	if err != nil {
		return control.FileInfo{}, err
	}
	info, err := c.work.WriteFile(ctx, path, body, staging.WriteOptions{Append: r.Append, Mode: r.Mode})
	return fileInfo(info), err
}

func (c call) mkdir(ctx context.Context, r control.PathRequest) (control.None, error) {
	path, err := c.workspacePath(r.Path)
	if err == nil {
		err = c.work.Mkdir(ctx, path)
	}
	return control.None{}, err
}

func (c call) removeFile(ctx context.Context, r control.RemoveRequest) (control.None, error) {
	path, err := c.workspacePath(r.Path)
	if err == nil {
		err = c.work.Remove(ctx, path, r.Recursive)
	}
	return control.None{}, err
}

func (c call) copyFile(ctx context.Context, r control.TransferRequest) (control.None, error) {
	ends, err := c.workspacePaths([]control.Path{r.From, r.To})
	if err == nil {
		err = c.work.Copy(ctx, ends[0], ends[1])
	}
	return control.None{}, err
}

func (c call) moveFile(ctx context.Context, r control.TransferRequest) (control.None, error) {
	ends, err := c.workspacePaths([]control.Path{r.From, r.To})
	if err == nil {
		err = c.work.Move(ctx, ends[0], ends[1])
	}
	return control.None{}, err
}
