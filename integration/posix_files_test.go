package integration

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestPosixKindsModesAndTimesAreStored(t *testing.T) {
	m := newPosixMount(t)
	m.Sh(`mkdir -m 1750 empty; printf '\xef\xbb\xbfa\r\n\0\xff' >bytes; chmod 4711 bytes; ln -s '../no where' link; : >old
		touch -h -d @1234567890.123456789 empty bytes link; touch -d @-86400.25 old`)
	m.lands().prints(`stat -c '%n %A %.9Y' empty bytes link old; readlink link; od -An -tx1 bytes`,
		"empty drwxr-x--T 1234567890.123456789", "bytes -rws--x--x 1234567890.123456789",
		"link lrwxrwxrwx 1234567890.123456789", "old -rw-r--r-- -86400.250000000", "../no where", " ef bb bf 61 0d 0a 00 ff")
}

func TestPosixNamesAreAnyBytes(t *testing.T) {
	m := newPosixMount(t)
	names := []string{"\x01\n\t", " ", "-rf", "A", "a", `back\slash "quoted"`, "e\u0301", strings.Repeat("n", 255), "\u00e9", "\xff\xfe"}
	var want []string
	for _, name := range names {
		m.Write(name, name)
		want = append(want, "added /user/"+name)
	}
	m.staged(want...)
	m.refuses(unix.ENAMETOOLONG, "touch "+strings.Repeat("n", 256))
	m.lands()
}

func TestPosixHardLinksLastForTheSession(t *testing.T) {
	m := newPosixMount(t)
	m.Sh(`echo one >a; ln a b`)
	m.commit()
	const shared = `test a -ef b; stat -c %h a; cat a`
	m.prints(`echo two >>b; `+shared, "2", "one", "two")
	m.staged("modified /user/a", "modified /user/b")
	m.commit()
	m.w.RestartDaemon()
	m.another("a").prints(shared, "2", "one", "two")
	m.another("b").prints(`test ! a -ef b; echo three >>b; stat -c %h a; cat a`, "1", "one", "two")
}

func TestPosixOwnersLastForTheSession(t *testing.T) {
	m := newPosixMount(t)
	me := fmt.Sprint(os.Getuid(), ":", os.Getgid())
	owner := me // only root can give a file away
	if os.Geteuid() == 0 {
		owner = "123:456"
	}
	m.Sh(`echo one >a; chmod 4755 a; chown "$1" a`, owner)
	m.commit()
	m.prints(`stat -c '%u:%g %a' a`, owner+" 755")
	m.another("b").prints(`stat -c %u:%g a`, me)
}

func TestPosixFIFOsAndSocketsWorkAndDoNotLand(t *testing.T) {
	m := newPosixMount(t)
	m.prints(`mkfifo pipe; { vendofs commit >/dev/null; echo piped; } >pipe & cat pipe; wait $!
		python3 - <<-'END'
		import socket, subprocess
		server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
		server.bind("socket")
		server.listen()
		subprocess.run(["vendofs", "commit"], check=True, stdout=subprocess.DEVNULL)
		client.connect("socket")
		client.send(b"sent")
		print(server.accept()[0].recv(4).decode())
		END`, "piped", "sent")
	if got := fmt.Sprint(m.session.Status().Special); got != "[/user/pipe /user/socket]" {
		t.Errorf("status says that %s will not land", got)
	}
	m.another("b").prints(`ls`, "scratch")
}

func TestPosixExtendedAttributesAreNotSupported(t *testing.T) {
	m := newPosixMount(t)
	m.Write("a", "one")
	path := m.Path("a")
	_, get := unix.Getxattr(path, "user.x", nil)
	_, list := unix.Listxattr(path, nil)
	_, unnamed := unix.Open(m.Dir, unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
	for i, err := range []error{get, list, unix.Setxattr(path, "user.x", []byte("1"), 0), unix.Removexattr(path, "user.x"), unnamed} {
		if !errors.Is(err, unix.EOPNOTSUPP) {
			t.Errorf("call %d: %v", i, err)
		}
	}
	m.prints(`cp -a a b; cat b`, "one")
}

func TestPosixRenameReachesEveryWritableMount(t *testing.T) {
	t.Parallel()
	m := mountPosix(t, New(t), "a", "--org", "acme")
	rename := func(from, to string, flags uint) error {
		return unix.Renameat2(unix.AT_FDCWD, m.Path(from), unix.AT_FDCWD, m.Path(to), flags)
	}
	m.Sh(`mkdir -p d/sub; head -c 8M /dev/urandom >d/sub/big; echo one >file`)
	m.commit()
	m = m.another("b", "--org", "acme") // which has read none of it
	const identity = `stat -c %i "$1"`
	inode, used := m.Sh(identity, "d"), m.w.Sh(`du -sb "$1" | cut -f1`, m.w.Home)
	at := "d"
	for _, to := range []string{"scratch/d", "../orgs/acme/scratch/d", "e", "../orgs/acme/d"} {
		m.w.must(rename(at, to, unix.RENAME_NOREPLACE))
		m.commit()
		at = to
	}
	if got := m.Sh(identity, at); got != inode {
		t.Errorf("inode %s became %s", inode, got)
	}
	m.w.Sh(`test $(($(du -sb "$1" | cut -f1) - $2)) -lt 4000000`, m.w.Home, strings.TrimSpace(used))

	if err := rename("file", at+"/sub/big", unix.RENAME_NOREPLACE); !errors.Is(err, unix.EEXIST) {
		t.Errorf("RENAME_NOREPLACE onto a file: %v", err)
	}
	m.w.must(rename("file", "file", 0))
	m.w.must(rename("file", at, unix.RENAME_EXCHANGE))
	m.commit()
	m.another("c", "--org", "acme").prints(`cat ../orgs/acme/d; cmp file/sub/big ../../a/user/d/sub/big; ls`, "one", "file", "scratch")
}

func TestPosixSparseFiles(t *testing.T) {
	m := newPosixMount(t)
	m.Sh(`truncate -s 4G sparse; printf data | dd of=sparse bs=1 seek=3G conv=notrunc status=none`)
	const look = `stat -c %s sparse; test "$(stat -c %b sparse)" -gt 0; test "$(du -k sparse | cut -f1)" -le 2048
		dd if=sparse bs=1 skip=$((3 * 2**30 - 1)) count=6 status=none | od -An -c
		python3 -c 'import os; print(os.lseek(os.open("sparse", 0), 0, os.SEEK_DATA) >> 30)'`
	want := []string{"4294967296", `  \0   d   a   t   a  \0`, "3"}
	m.prints(look, want...)
	m.commit()
	m.prints(look, want...)
	m.another("b").prints(look, want...)
	m.refuses(unix.EFBIG, `truncate -s 2T sparse`, `printf x | dd of=sparse bs=1 seek=1T conv=notrunc`)
}

func TestPosixResizingMatchesThePlainDisk(t *testing.T) {
	m := newPosixMount(t)
	plain := m.w.In(m.w.Path("plain"))
	m.w.Sh(`mkdir plain`)
	for _, step := range []string{
		`seq 600000 >a`, `truncate -s 1500000 a`, `truncate -s 3000000 a`, `echo end >>a`,
		`fallocate -p -o 1000 -l 1100000 a`, `fallocate -l 5000000 a`, `fallocate -n -l 9000000 a`,
		`truncate -s 10 a; truncate -s 2000000 a`, `echo short >a`,
	} {
		plain.Sh(step)
		m.Sh(step)
		m.commit()
		// Direct reads pass the kernel's cache, which would hide what the session holds.
		m.Sh(`dd if=a iflag=direct bs=1M status=none | cmp - "$1"; cmp a "$1"`, plain.Path("a"))
	}
}

func TestPosixAppendersLoseNothing(t *testing.T) {
	m := newPosixMount(t)
	m.whileCommitting(func() {
		m.Sh(`for w in a b c d; do (for i in $(seq 500); do echo $w$i; done >>log) & done; wait`)
	})
	m.lands().prints(`wc -l <log; sort -u log | wc -l`, "2000", "2000")
}

func TestPosixMappedWritesLandAfterMsync(t *testing.T) {
	m := newPosixMount(t)
	m.Write("a", "aaaa")
	m.commit()
	m.prints(`python3 - <<-'END'
		import mmap, os, subprocess
		fd = os.open("a", os.O_RDWR)
		one, two = mmap.mmap(fd, 4), mmap.mmap(fd, 4)
		one[0:1] = b"M"
		os.pwrite(fd, b"W", 1)
		one.flush()
		subprocess.run(["vendofs", "commit"], check=True, stdout=subprocess.DEVNULL)
		one[2:3] = b"L"
		print(two[:].decode(), subprocess.check_output(["vendofs", "show", "/user/a"]).decode())
		END`, "MWLa MWaa")
	m.lands().prints(`cat a`, "MWLa")
}

func TestPosixLocksExcludeOtherProcesses(t *testing.T) {
	m := newPosixMount(t)
	m.Write("a", "one")
	m.prints(`exec 3<a; flock 3; vendofs commit >/dev/null; flock -n a echo free || echo held; exec 3<&-; flock -n a echo free`, "held", "free")
	m.prints(`echo two >a; python3 - <<-'END'
		import fcntl, subprocess, sys
		def free(start):
		    probe = f"import fcntl; fcntl.lockf(open('a', 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, {start})"
		    return subprocess.run([sys.executable, "-c", probe], stderr=subprocess.DEVNULL).returncode == 0
		file = open("a", "r+")
		fcntl.lockf(file, fcntl.LOCK_EX, 1, 0)
		subprocess.run(["vendofs", "commit"], check=True, stdout=subprocess.DEVNULL)
		print(free(0), free(1))
		END`, "False True")
}

func TestPosixInotifySeesTheSessionsWrites(t *testing.T) {
	m := newPosixMount(t)
	m.Sh(`mkdir d`)
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	m.w.must(err)
	defer unix.Close(fd)
	_, err = unix.InotifyAddWatch(fd, m.Path("d"), unix.IN_CREATE|unix.IN_MODIFY|unix.IN_MOVED_TO|unix.IN_DELETE)
	m.w.must(err)
	m.Sh(`echo one >d/a; vendofs commit; mv d/a d/b; rm d/b`)

	const eventSize = 2 * unix.SizeofInotifyEvent // with a short name
	events := make([]byte, 4096)
	n, err := unix.Read(fd, events)
	m.w.must(err)
	var got []uint32
	for event := range slices.Chunk(events[:n], eventSize) {
		got = append(got, binary.NativeEndian.Uint32(event[4:]))
	}
	if want := []uint32{unix.IN_CREATE, unix.IN_MODIFY, unix.IN_MOVED_TO, unix.IN_DELETE}; !slices.Equal(got, want) {
		t.Errorf("events %#x, want %#x", got, want)
	}
}

func TestPosixStatfsDescribesTheDataDirectorysDisk(t *testing.T) {
	m := newPosixMount(t)
	m.prints(`stat -f -c '%S %b %l' .`, strings.TrimSpace(m.w.Sh(`stat -f -c '%S %b 255' "$1"`, m.w.Home)))
	m.prints(`head -c 100000 /dev/urandom >a; du -k a; vendofs commit >/dev/null; du -k a`, "100\ta", "100\ta")
}

// Root passes every check of permission bits, and keeps set-id bits when it writes.
func TestPosixPermissionsOfAnOrdinaryUser(t *testing.T) {
	m := newPosixMount(t, OrdinaryUser())
	m.prints(`umask 222; exec 3>object; umask 022; echo one two >&3; vendofs commit >/dev/null; echo three >&3
		perl -e 'open(my $f, ">&=3") or die $!; truncate($f, 10) or die $!'; stat -c %a object; cat object`, "444", "one two", "th")
	m.refuses(unix.EACCES, `echo more >>object`, `mkdir -m 555 closed; touch closed/a`, `: >secret; chmod 0 secret; cat secret`)
	m.prints(`for change in 'echo more >>tool' 'truncate -s 1 tool' ': >tool' 'fallocate -l 9 tool'; do
			echo one >tool; chmod 6755 tool; eval "$change"; stat -c %a tool
		done`, "755", "755", "755", "755")
	m.commit()
	m.another("b").prints(`stat -c %a object secret tool; cat object`, "444", "0", "755", "one two", "th")
}

func TestPosixLinkThenUnlink(t *testing.T) {
	m := newPosixMount(t)
	m.prints(`echo one >tmp; ln tmp a; rm tmp
		echo two >tmp; vendofs commit >/dev/null; ln tmp b; rm tmp
		echo three >tmp; ln tmp c; vendofs commit >/dev/null; rm tmp; stat -c %h a b c`, "1", "1", "1")
	m.lands().prints(`ls; cat a b c`, "a", "b", "c", "scratch", "one", "two", "three")
}

func TestPosixFirstWriteKeepsTheRestAndTheInode(t *testing.T) {
	m := newPosixMount(t)
	m.w.Sh(`mkdir plain; for f in appended overwritten chmodded; do seq 400000 >plain/$f; done; cp plain/* "$1"`, m.Dir)
	m.commit()
	m = m.another("b")
	const inodes = `stat -c %i appended overwritten chmodded`
	const change = `echo end >>appended; printf X | dd of=overwritten bs=1 seek=1500000 conv=notrunc status=none; chmod 600 chmodded`
	before := strings.Fields(m.Sh(inodes))
	m.w.In("plain").Sh(change)
	m.prints(change+"; "+inodes, before...)
	SameTree(t, m.w.Path("plain"), m.Dir)
	m.lands().prints(inodes, before...)
	m.prints(inodes, before...)
}

func TestPosixUnlinkedFileStaysUsable(t *testing.T) {
	m := newPosixMount(t)
	m.Write("committed", "one ")
	m.commit()
	m.Write("staged", "one ")
	for _, name := range []string{"staged", "committed"} {
		file, err := os.OpenFile(m.Path(name), os.O_RDWR|os.O_APPEND, 0)
		m.w.must(err)
		defer file.Close()
		m.w.must(os.Remove(file.Name()))
		for _, word := range []string{"two ", "three"} {
			_, err = file.WriteString(word)
			m.w.must(errors.Join(err, file.Sync()))
			m.commit()
			m.Must("gc")
		}
		var st unix.Stat_t
		m.w.must(errors.Join(file.Chmod(0o600), unix.Fstat(int(file.Fd()), &st), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)))
		text, err := io.ReadAll(io.NewSectionReader(file, 0, 100))
		if err != nil || string(text) != "one two three" || st.Nlink != 0 || st.Size != 13 || st.Mode&0o777 != 0o600 {
			t.Errorf("%s: %q, %v, %+v", name, text, err, st)
		}
	}
	m.lands().prints(`ls`, "scratch")
}

func TestPosixDeleteWhileListing(t *testing.T) {
	const count = 1500
	m := newPosixMount(t)
	m.Sh(`mkdir d; cd d; seq -f %08.0f "$1" | xargs touch`, fmt.Sprint(count))
	m.commit()
	dir, err := os.Open(m.Path("d"))
	m.w.must(err)
	defer dir.Close()
	// One entry at a time, so that the rest is listed again at every size that it goes through.
	seen, buf := map[string]int{}, make([]byte, 32)
	for {
		n, err := unix.Getdents(int(dir.Fd()), buf)
		if m.w.must(err); n == 0 {
			break
		}
		_, _, names := unix.ParseDirent(buf[:n], -1, nil)
		for _, name := range names {
			seen[name]++
			m.w.must(os.Remove(m.Path("d", name)))
			// Listing is slow, and the kernel's cache goes wrong only at whole pages.
			if left := count - len(seen); (left+4)%128 < 5 {
				m.prints(`ls -U d | wc -l`, fmt.Sprint(left))
			}
			if len(seen) == count/2 {
				m.commit()
			}
		}
	}
	if len(seen) != count {
		t.Errorf("listed %d of %d entries", len(seen), count)
	}
	m.lands().prints(`ls d`)
}

func TestPosixWorkingDirectorySurvives(t *testing.T) {
	m := newPosixMount(t)
	m.Write("d/sub/mine", "one\n")
	m.commit()
	other := m.another("b")
	other.Sh(`echo two >d/sub/theirs; chmod 700 d/sub; echo three >d/beside; vendofs commit`)
	m.prints(`cd d/sub; here=$(env pwd -P); id=$(vendofs checkpoint)
		look() { test "$(env pwd -P)" = "$here"; echo *; }
		echo four >new; vendofs commit >/dev/null; look
		vendofs refresh >/dev/null; look
		rm mine; vendofs rewind "$id" >/dev/null; look
		echo five >dropped; vendofs discard dropped >/dev/null; look`,
		"mine new", "mine new theirs", "mine theirs", "mine theirs")
}

func TestPosixSignalsInterruptNothing(t *testing.T) {
	m := newPosixMount(t)
	// In C, since Go and Python try again after EINTR.
	m.w.Write("storm.c", `
		#include <dirent.h>
		#include <fcntl.h>
		#include <signal.h>
		#include <stdio.h>
		#include <stdlib.h>
		#include <sys/stat.h>
		#include <sys/time.h>
		#include <unistd.h>
		#define MUST(ok) if (!(ok)) { perror(#ok); exit(1); }
		static volatile sig_atomic_t signals;
		static void count(int signal) { signals++; }
		int main(void) {
			static char data[200000];
			struct stat st;
			struct itimerval often = {{0, 100}, {0, 100}};
			MUST(!sigaction(SIGALRM, &(struct sigaction){.sa_handler = count}, 0) && !setitimer(ITIMER_REAL, &often, 0));
			for (int i = 0; i < 100 || signals < 2000; i++) {
				int fd;
				DIR *dir;
				MUST(!mkdir("d", 0755));
				MUST((fd = open("d/a", O_RDWR | O_CREAT, 0644)) >= 0);
				MUST(write(fd, data, sizeof data) == sizeof data);
				MUST(i % 10 || !fsync(fd));
				MUST(!posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED));
				MUST(pread(fd, data, sizeof data, 0) == sizeof data);
				MUST(!close(fd) && !rename("d/a", "d/b") && !stat("d/b", &st));
				MUST((dir = opendir("d")) && readdir(dir) && !closedir(dir));
				MUST(!unlink("d/b") && !rmdir("d"));
			}
		}`)
	m.w.Sh(`gcc -o storm storm.c`)
	m.whileCommitting(func() { m.Exec(m.w.Path("storm")).Want(0) })
}

func TestPosixDeletionSticks(t *testing.T) {
	m := newPosixMount(t)
	m.Sh(`for d in removed committed moved; do mkdir -p $d/sub; echo old >$d/sub/a; echo old >$d/b; done`)
	m.commit()
	m = m.another("b")
	const empty = `find removed committed moved -type f`
	m.prints(`rm -r committed; vendofs commit >/dev/null; rm -r removed; mv moved scratch
		mkdir -p {removed,committed,moved}/sub; ` + empty)
	m.w.KillDaemon()
	m.w.StartDaemon()
	m.prints(empty)
	m.lands().prints(empty)
}
