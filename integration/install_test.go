package integration

import (
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

// useInstalled checks what was installed under prefix, and runs the README's examples with it.
func useInstalled(t *testing.T, w *Workspace, prefix, unit, execStart string) {
	t.Helper()
	installed := w.In(prefix)
	installed.Sh(`
		test -s share/bash-completion/completions/vendofs
		test -s share/fish/vendor_completions.d/vendofs.fish
		test -s share/zsh/*/_vendofs
		zgrep -q -e --merge share/man/man1/vendofs-commit.1*`)
	if want := "ExecStart=\"" + execStart + "\" daemon run\n"; !strings.Contains(installed.Read(unit), want) {
		t.Errorf("the unit lacks %q", want)
	}
	w.Setenv("PATH", installed.Path("bin")+":"+os.Getenv("PATH"))
	w.RunExamples("README.md", "")
	if running := w.Sh(`readlink "/proc/$1/exe"`, strconv.Itoa(w.DaemonPID())); running != installed.Path("bin/vendofs")+"\n" {
		t.Errorf("the daemon is %s", running)
	}
}

func TestInstalledFromThePackages(t *testing.T) {
	t.Parallel()
	builder := New(t, Timeout(10*time.Minute))
	builder.Exec(Repo("packaging/dist"), Binary(), "dist").Want(0)
	if depends := builder.Sh(`dpkg-deb --field dist/*.deb Depends`); depends != "fuse3\n" {
		t.Errorf("the package depends on %q", depends)
	}
	t.Run("deb", func(t *testing.T) {
		w := New(t, OrdinaryUser())
		w.Sh(`dpkg-deb --extract "$1"/*.deb root`, builder.Path("dist"))
		useInstalled(t, w, "root/usr", "lib/systemd/user/vendofs.service", "/usr/bin/vendofs")
	})
	t.Run("archive", func(t *testing.T) {
		w := New(t)
		w.Sh(`mkdir local; tar -xf "$1"/*.tar.gz -C local --strip-components=1 --no-overwrite-dir`, builder.Path("dist"))
		useInstalled(t, w, "local", "lib/systemd/user/vendofs.service", "/usr/local/bin/vendofs")
	})
}

func TestInstalledFromAGitURL(t *testing.T) {
	t.Parallel()
	w := New(t, Timeout(10*time.Minute))
	// The origin is a snapshot of the working tree, so that changes are tested before they are committed.
	w.Sh(`
		git init -q origin
		git -C origin --work-tree="$1" add -A
		git -C origin commit -qm snapshot
		git clone -q "file://$PWD/origin" clone
		make -C clone demo | grep -x hello
		make -C clone install PREFIX="$PWD/my tools"
		rm -rf clone origin`, Repo())
	useInstalled(t, w, "my tools", "share/systemd/user/vendofs.service", w.Path("my tools/bin/vendofs"))

	w.Exec("make", "-C", Repo(), "uninstall", "PREFIX="+w.Path("my tools")).Want(0)
	if left := w.Sh(`find "my tools" ! -type d`); left != "" {
		t.Errorf("uninstall left\n%s", left)
	}
}
