package main

import (
	"os"
	"os/exec"
	"time"
)

// volume is an empty directory on one of the filesystems that are compared.
type volume struct {
	place
	server
	side side
	// keep makes what was written last, and anew mounts it afresh: for vendofs, a commit and a
	// new session. Both leave the disk's own page cache warm.
	keep, anew func()
}

// onEachVolume gives the filesystems turns at work, and lets a different one go first in each run.
func (b *bench) onEachVolume(work func(*volume)) {
	makers := []func() *volume{b.vendofsVolume, b.overlayVolume, b.diskVolume}
	for run := range b.runs {
		for i := range makers {
			b.scope(func() { work(makers[(run+i)%len(makers)]()) })
		}
	}
}

func (b *bench) timeOn(v *volume, row string, work func()) { b.time(row, v.side, v.server, work) }

func (b *bench) diskVolume() *volume {
	return &volume{place: b.tempDir(), side: disk, keep: func() {}, anew: func() {}}
}

func (b *bench) vendofsVolume() *volume {
	d := b.newDaemon()
	s := d.mount()
	v := &volume{place: s.place, server: d.server, side: ours}
	v.keep = func() { s.vendofs("commit") }
	v.anew = func() {
		d.vendofs("unmount", s.name)
		s = d.mount()
		v.place = s.place
	}
	return v
}

func (b *bench) overlayVolume() *volume {
	root := b.tempDir()
	for _, name := range []string{"lower", "upper", "work", "merged"} {
		check(os.Mkdir(root.path(name), 0o755))
	}
	v := &volume{place: root.in("merged"), side: overlay, keep: func() {}}
	var process *exec.Cmd
	mount := func() {
		process = root.regardless().command("fuse-overlayfs", "-f", "-o", "lowerdir=lower,upperdir=upper,workdir=work", v.dir)
		check(process.Start())
		v.pid = process.Process.Pid
		for start := time.Now(); !mounted(v.dir); time.Sleep(time.Millisecond) {
			expect(time.Since(start) < 10*time.Second, "%s did not mount", process)
		}
	}
	unmount := func() {
		if b.ctx.Err() == nil {
			root.run("fusermount3", "-uz", v.dir)
		} else { // it unmounts itself on a signal, and may have had ours already
			_ = process.Process.Signal(os.Interrupt)
		}
		_ = process.Wait()
	}
	mount()
	b.later(unmount)
	v.anew = func() {
		unmount()
		mount()
	}
	return v
}
