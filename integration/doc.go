// Package integration tests vendofs through the built binary and real mounts. The files that are
// not tests are the harness. Run the tests with -count=1: Go's cache does not see the binary change.
//
// # Tests in Go
//
//	func TestCommitReachesANewSession(t *testing.T) {
//		t.Parallel() // before New, which starts the watchdog's clock
//		w := New(t)
//		a := w.Mount("a", "--org", "acme")
//		a.Sh(`echo hello > user/note`)
//		result := JSON[control.CommitResult](a.Must("commit", "--json"))
//		...
//		SameTree(t, a.Path("user"), w.Mount("b").Path("user"))
//	}
//
// A [Workspace] has its own directory, home directory and data directory, and so its own daemon,
// which the first command starts. A [Place] runs commands in one directory. When the test ends,
// the harness runs `vendofs check`, closes every session, looks for leaked mounts, descriptors and
// goroutines, stops the daemon, and looks for its panics and race reports. Close your files first:
// a busy mount fails the test. If a test outlasts its [Timeout], the watchdog prints the daemon's
// goroutines and kills it, so that a deadlock fails and does not hang.
//
// [Main] builds the binary once, with the race detector if the tests have it. VENDOFS_TEST_BINARY
// names a binary to use instead. [OrdinaryUser] and [Workspace.Tmpfs] are at their best as root,
// when the tests get a mount namespace of their own; enter it with `nsenter -m -t PID`.
//
// # Scripts
//
// Each testdata/script/*.txtar is a testscript with a workspace of its own, run as
// TestScripts/NAME. Mount under $WORK. $USER is the login name. Beyond testscript's commands:
//
//	[!] vendofs ARG...        the same as `exec vendofs`, which is needed for a trailing &
//	[!] sh SCRIPT             run bash, stopping at the first failure
//	exits N PROGRAM ARG...    run a program, and expect that exit code
//	[!] json PATH VALUE       stdout is JSON with VALUE at PATH: json changes.0.path /user/a
//	                          (anything but a string is written as compact JSON; PATH.len is a length)
//	capture VAR REGEXP        set $VAR to the first group of a match in stdout
//	eventually SCRIPT         repeat a bash script until it succeeds
//	sametree DIR DIR          compare two trees
//	kill-daemon               kill -9 the daemon
//	no-check                  the script damages the store, so skip the final checks of it
//
// The final checks run with the environment that the script started with.
//
// # Examples in the docs
//
// In README.md and docs/*.md, a fenced block runs as a test (TestExamples/PAGE) if the line before
// it is <!-- test -->. The marked blocks of a page run in order in one bash, which starts in an
// empty home directory, so `cd`, variables and mounts carry over.
//
// A block of any language but console is a script that must succeed. In a console block, a command
// follows "$ ". It continues after a trailing backslash, on lines that start with "> ", and through
// a here-document. It must succeed, unless it ends in a comment such as "# exit 3". The lines after
// it are its whole output, stdout and stderr together. There, "..." stands for any text within a
// line, or alone on a line for any lines; spacing and blank lines do not count. With no lines after
// it, the output is not compared.
//
// Set-up that readers need not see goes in a comment of one or more lines:
//
//	<!-- test: git init -q ~/project -->
//
// Blocks marked <!-- test NAME --> are left to a Go test that prepares what they need, and then
// calls [Workspace.RunExamples].
package integration
