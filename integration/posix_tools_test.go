package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestPosixGit(t *testing.T) {
	m := newPosixMount(t)
	m.whileCommitting(func() {
		m.prints(`git init -q repo; cd repo
			mkdir src; for i in $(seq 40); do seq $i 100 >src/$i; done
			ln -s src/1 link; printf '#!/bin/sh\n' >run; chmod +x run
			git add -A; git commit -qm first
			git checkout -qb side; sed -i '1s/$/ side/' src/1; git mv src/2 moved; git commit -qam side
			vendofs commit >/dev/null
			git checkout -q main; echo main >>src/1; git commit -qam main
			git merge -q --no-edit side >/dev/null
			echo draft >>src/3; git stash -q; git status --porcelain
			vendofs commit >/dev/null
			git stash pop -q; git status --porcelain; git commit -qam draft
			git gc -q --prune=now; git clone -q . ../clone
			sed -n '1p;$p' ../clone/src/1`, " M src/3", "1 side", "main")
	})
	const sound = `for r in repo clone; do git -C $r fsck --full --no-dangling; git -C $r status --porcelain; done`
	m.prints(sound)
	m.lands().prints(sound)
}

func TestPosixGitNeedNotReadFilesInANewSession(t *testing.T) {
	m := newPosixMount(t)
	// git reads a file as new as its index whatever stat says, so the files are made older.
	m.Sh(`git init -q repo; cd repo; mkdir -p a/b; for i in $(seq 50); do echo $i >a/$i; echo $i >a/b/$i; done
		find a -type f -exec touch -d '1 hour ago' {} +; git add -A; git commit -qm first`)
	m.commit()
	// Unlike status, diff-files lists every file whose inode number, times or owner have changed.
	const unchanged = `cd repo; git diff-files --name-only; git status --porcelain`
	m.prints(unchanged)
	m.another("b").prints(unchanged)
	m.w.RestartDaemon()
	m.another("c").prints(unchanged)
}

func TestPosixNpm(t *testing.T) {
	m := newPosixMount(t)
	for _, version := range []string{"1.0.0", "2.0.0"} {
		source := m.w.In("dep-" + version)
		source.Write("package.json", fmt.Sprintf(`{"name": "dep", "version": %q, "bin": {"dep": "bin/dep.js"}}`, version))
		source.Write("bin/dep.js", "#!/usr/bin/env node\nconsole.log(require('../lib/v"+version+"'))")
		source.Write("lib/v"+version+".js", fmt.Sprintf("module.exports = %q", version))
		source.Sh(`npm pack --offline --silent --pack-destination "$1"`, m.Dir)
	}
	m.Write("app/package.json", `{"name": "app", "version": "1.0.0"}`)
	const use = `; node_modules/.bin/dep; ls node_modules/dep/lib; ls -A node_modules`
	m.prints(`cd app; npm install --offline --silent ../dep-1.0.0.tgz`+use, "1.0.0", "v1.0.0.js", ".bin", ".package-lock.json", "dep")
	m.commit()
	second := []string{"2.0.0", "v2.0.0.js", ".bin", ".package-lock.json", "dep"}
	m.prints(`cd app; npm install --offline --silent ../dep-2.0.0.tgz`+use, second...)
	m.lands().prints(`cd app; npm ci --offline --silent`+use, second...)
}

func TestPosixPythonVenv(t *testing.T) {
	m := newPosixMount(t)
	m.Sh(`python3 -m venv --without-pip env; echo 'answer = 42' >"$(echo env/lib/python3*/site-packages)/mine.py"`)
	const run = `test -L env/bin/python; env/bin/python -c 'import mine, os, sys; print(mine.answer, os.path.relpath(sys.prefix))'`
	m.prints(run, "42 env")
	m.commit()
	m.prints(run, "42 env")
	m.lands().prints(run, "42 env")
}

func TestPosixSQLiteInWALMode(t *testing.T) {
	const rows = 300
	m := newPosixMount(t)
	m.prints(`sqlite3 db 'pragma journal_mode=wal; create table t(writer, n, pad); create index i on t(n)'`, "wal")
	// Each goes on until the file `stop` exists, so that the commits fall among their transactions.
	sqlite := func(statement string) *Process {
		return m.Start("bash", append(bashArgs(`
			for ((n = 0; ; n++)); do
				if ((n >= $2)) && [ -e scratch/stop ]; then break; fi
				printf "$1\n" $n; read -rt 0.002 <> <(:) || true
			done | sqlite3 -bail -cmd '.timeout 60000' db`), statement, fmt.Sprint(rows))...)
	}
	const insert = "pragma wal_autocheckpoint=20; insert into t values(%d, %%d, randomblob(3000));"
	clients := []*Process{
		sqlite(fmt.Sprintf(insert, 1)), sqlite(fmt.Sprintf(insert, 2)),
		sqlite("select count(*) + 0 * %d from t;"),
	}
	const sound = `sqlite3 db 'pragma integrity_check; select count(*) from (select 1 from t group by writer having count(*) != max(n) + 1)'`
	Eventually(t, "the writers to start", func() bool { return clients[0].Stdout() != "" && clients[1].Stdout() != "" })
	for i := range 3 {
		time.Sleep(100 * time.Millisecond)
		m.commit()
		m.another(fmt.Sprint("midway", i)).prints(sound, "ok", "0")
	}
	m.Write("scratch/stop", "")
	for _, client := range clients {
		client.Wait().Want(0)
	}
	m.lands().prints(sound+fmt.Sprintf(`; sqlite3 db 'select count(*) from t where n < %d'`, rows), "ok", "0", fmt.Sprint(2*rows))
}

func TestPosixLinkers(t *testing.T) {
	m := newPosixMount(t)
	m.Write("hello.c", `#include <stdio.h>
		int main(void) { puts(WORD); }`)
	m.prints(`gcc -DWORD='"one"' hello.c -o hello; ./hello`, "one")
	m.commit()
	m.prints(`gcc -DWORD='"two"' hello.c -o hello; ./hello`, "two")

	// As gold, lld and mold write their output, with a commit while it is mapped.
	m.prints(`python3 - <<-'END'
		import mmap, os, subprocess
		program = open("hello", "rb").read()
		half = len(program) // 2
		fd = os.open("mapped", os.O_RDWR | os.O_CREAT, 0o755)
		os.ftruncate(fd, len(program))
		view = mmap.mmap(fd, len(program))
		view[:half] = program[:half]
		subprocess.run(["vendofs", "commit"], check=True, stdout=subprocess.DEVNULL)
		view[half:] = program[half:]
		view.close()
		os.close(fd)
		os.execv("./mapped", ["mapped"])
		END`, "two")
	m.lands().prints(`./mapped; cmp hello mapped`, "two")
}

func TestPosixMake(t *testing.T) {
	m := newPosixMount(t)
	m.Write("Makefile", "all: a.out b.out\n\t@cat $^ >$@; echo $@\n%.out: %.in\n\t@cp $< $@; echo $@\n")
	m.prints(`echo a >a.in; echo b >b.in; make -s`, "a.out", "b.out", "all")
	m.commit()
	m.prints(`make -s`)
	m.prints(`echo more >>b.in; make -s`, "b.out", "all")
	m.prints(`touch a.in; vendofs commit >/dev/null; make -s`, "a.out", "all")
	m.prints(`make -s`)
}

func TestPosixRsync(t *testing.T) {
	m := newPosixMount(t)
	m.w.Sh(`mkdir -p source/{empty,deep/er}; cd source; seq 100000 >big; echo x >deep/er/x; : >none
		ln -s deep/er link; chmod 750 deep; chmod 444 big; touch -d '2001-02-03 04:05:06.789' none deep`)
	sync := fmt.Sprintf(`rsync -ai %q/ copy/`, m.w.Path("source"))
	m.Sh(sync)
	m.prints(sync)
	fresh := m.lands()
	m.prints(sync)
	fresh.prints(sync)
	SameTree(t, m.w.Path("source"), fresh.Path("copy"))
}

func TestPosixVim(t *testing.T) {
	m := newPosixMount(t)
	m.Write("note", "one\n")
	m.commit()
	before := m.Sh(`stat -c %i note`)
	// If the file seems to have changed, checktime fires the event and :w asks before it writes.
	m.Write("scratch/edit.vim", `
		set backupcopy=no writebackup backupskip= noautoread
		autocmd FileChangedShell * cquit
		for word in ['two', 'three']
			call append('$', word)
			call system('vendofs commit && vendofs checkpoint && vendofs refresh')
			if v:shell_error | cquit | endif
			checktime
			write
			if word == 'two' | call system('stat -c %i note >scratch/inode') | endif
		endfor
		quit`)
	m.prints(`vim -N -u NONE -i NONE -es -S scratch/edit.vim note </dev/null; cat note; ls -A`, "one", "two", "three", "note", "scratch")
	if m.Read("scratch/inode") == before {
		t.Error("vim did not save by renaming")
	}
	m.lands()
}

func TestPosixTarSeesNoFileChange(t *testing.T) {
	m := newPosixMount(t)
	m.Sh(`mkdir -p tree/sub; seq 400000 >tree/big; for i in $(seq 100); do echo $i >tree/sub/$i; done`)
	// The pipe holds tar in the middle of the big file during each command.
	for _, command := range []string{"checkpoint", "commit", "refresh"} {
		m.prints(`tar -c tree | { head -c 1000000 >/dev/null; vendofs ` + command + ` >/dev/null; cat >/dev/null; }`)
	}
	m.another("b").prints(`tar -c tree | tar -d`)
}

func TestPosixGoSourceTreeSurvivesARestart(t *testing.T) {
	m := newPosixMount(t, Timeout(6*time.Minute))
	source := strings.TrimSpace(m.w.Sh(`realpath "$(go env GOROOT)/$1"`, goSourceTree))
	m.Sh(`mkdir src; tar -C "$1" -c . | tar -C src -xp --no-same-owner`, source)
	m.Write("hello/go.mod", "module hello\n")
	m.Write("hello/main.go", "package main\n\nfunc main() { println(\"hello\") }\n")
	m.prints(`git init -q; git config gc.auto 0; git config core.looseCompression 0
		printf '/scratch\n/hello/hello\n' >.gitignore; git add -A; git commit -qm source
		cd hello; go build; ./hello; git status --porcelain`, "hello")
	want := ReadTree(t, m.Dir)
	m.commit()
	m.w.RestartDaemon()

	fresh := m.another("fresh")
	if diff := want.Diff(ReadTree(t, fresh.Dir)); diff != "" {
		t.Fatalf("after the restart:\n%s", diff)
	}
	SameTree(t, source, fresh.Path("src"))
	fresh.prints(`git diff-files --name-only; git status --porcelain; git fsck --full; hello/hello`, "hello")
}
