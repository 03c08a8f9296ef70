// Package pgtest gives tests databases on the server that scripts/with-postgres runs, and lets
// them crash that server.
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	envURL = "VENDOFS_TEST_POSTGRES"
	envDir = "VENDOFS_TEST_POSTGRES_DIR"

	// The script starts the server again whenever it ends, unless this file is in its directory.
	holdFile = "hold"
	patience = time.Minute
)

func env(t testing.TB, name string) string {
	t.Helper()
	value := os.Getenv(name)
	if value == "" {
		t.Fatalf("%s is not set: run `make test-postgres`, or go test under scripts/with-postgres", name)
	}
	return value
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func exec(url, sql string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, sql)
	return errors.Join(err, conn.Close(ctx))
}

// Exec runs SQL in a database.
func Exec(t testing.TB, url, sql string) {
	t.Helper()
	must(t, exec(url, sql))
}

// NewDatabase returns the URL of an empty database, which goes with the server.
func NewDatabase(t testing.TB) string {
	t.Helper()
	name := "test_" + strings.ToLower(rand.Text())
	Exec(t, env(t, envURL), "CREATE DATABASE "+name)
	address, err := url.Parse(env(t, envURL))
	must(t, err)
	address.Path = "/" + name
	return address.String()
}

// Kill is kill -9 for the server and its children. It stays down until Start, or the test's end.
func Kill(t testing.TB) {
	t.Helper()
	dir := env(t, envDir)
	must(t, os.WriteFile(filepath.Join(dir, holdFile), nil, 0o600))
	t.Cleanup(func() { Start(t) })
	lock, err := os.ReadFile(filepath.Join(dir, "data", "postmaster.pid"))
	must(t, err)
	first, _, _ := strings.Cut(string(lock), "\n")
	server, err := strconv.Atoi(first)
	must(t, err)
	must(t, syscall.Kill(server, syscall.SIGSTOP)) // so that it starts no more children
	children, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", server))
	for child := range strings.FieldsSeq(string(children)) {
		if pid, err := strconv.Atoi(child); err == nil {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended
		}
	}
	must(t, errors.Join(err, syscall.Kill(server, syscall.SIGKILL)))
}

// Start lets the server start after Kill, and waits until it answers.
func Start(t testing.TB) {
	t.Helper()
	must(t, os.RemoveAll(filepath.Join(env(t, envDir), holdFile)))
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		err := exec(env(t, envURL), "SELECT")
		if err == nil || time.Since(began) > patience {
			must(t, err)
			return
		}
	}
}
