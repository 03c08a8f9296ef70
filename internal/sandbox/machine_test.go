package sandbox

import (
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/moby/sys/mountinfo"
)

func TestAdviceFitsTheMachine(t *testing.T) {
	with := func(name, text string) machine { return machine{fstest.MapFS{name: {Data: []byte(text)}}} }
	plain, docker := with("etc/hostname", ""), with(".dockerenv", "")
	for want, got := range map[string]string{
		"modprobe fuse":               plain.mountAdvice(fs.ErrNotExist, true, true),
		"chmod 666":                   plain.mountAdvice(fs.ErrPermission, false, true),
		"apt install fuse3":           plain.mountAdvice(nil, false, false),
		"dnf install fuse3":           with("usr/bin/dnf", "").mountAdvice(nil, false, false),
		"--device /dev/fuse":          docker.mountAdvice(fs.ErrNotExist, true, true),
		"seccomp=unconfined":          docker.namespaceAdvice(),
		"max_user_namespaces":         with("proc/sys/user/max_user_namespaces", "0\n").namespaceAdvice(),
		"unprivileged_userns_clone=1": with("proc/sys/kernel/unprivileged_userns_clone", "0\n").namespaceAdvice(),
		"AppArmor":                    with("proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n").namespaceAdvice(),
	} {
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := plain.mountAdvice(nil, true, false); got != "" {
		t.Errorf("root needs no helper, but got %q", got)
	}
}

func TestBindMountsGiveADirectoryMoreNames(t *testing.T) {
	table, err := mountinfo.GetMountsFromReader(strings.NewReader(`1 0 8:1 / / rw - ext4 /dev/a rw
2 1 8:2 /home /home rw shared:1 - ext4 /dev/b rw
3 1 8:2 / /mnt/disk rw - ext4 /dev/b rw
4 1 8:2 /home/bob /srv/bob rw - ext4 /dev/b rw
`), nil)
	must(t, err)
	if got := aliases(table, "/home/ann/data"); !slices.Equal(got, []string{"/mnt/disk/home/ann/data"}) {
		t.Errorf("got %q", got)
	}
	if !propagates(table, "/home/ann") || !propagates(table, "/") || propagates(table, "/srv") {
		t.Error("only /home receives later mounts")
	}
}
