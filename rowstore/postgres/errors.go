package postgres

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"

	"vendofs/fault"
)

var errSilent = errors.New("it did not answer in time")

// explain gives an error of the driver its kind, and words that hold no part of the URL. The
// driver's error is left out of the chain, since it carries the whole configuration.
func explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if ours, ok := errors.AsType[*fault.Error](err); ok {
		return ours
	}
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return explainRefusal(refusal)
	}
	return errUnreachable(cause(err))
}

func errUnreachable(cause error) error {
	return fault.New(fault.Unavailable, "Postgres cannot be reached: %w", cause)
}

func explainRefusal(e *pgconn.PgError) error {
	class := e.Code[:min(2, len(e.Code))]
	switch {
	case class == "28":
		return fault.New(fault.Unavailable, "Postgres refused the login: check the user and password in the URL, and the server's pg_hba.conf")
	case class == "3D":
		return fault.New(fault.Unavailable, "Postgres has no database of the name in the URL: create it first")
	case e.Code == "42501":
		return fault.New(fault.Failed, "Postgres denied permission: the user in the URL must own the database, or its schema vendofs")
	case e.Code == "53100":
		return fault.New(fault.NoSpace, "the disk of the Postgres server is full")
	case e.Code == "53300":
		return fault.New(fault.Unavailable, "Postgres has no connection to spare: raise its max_connections")
	case e.Code == "55P03":
		return fault.New(fault.Busy, "Postgres is busy: %s", e.Message)
	case e.Code == "XX001" || e.Code == "XX002":
		return fault.New(fault.Corrupt, "the Postgres database is damaged: %s", e.Message)
	case strings.Contains("08 25 40 53 57", class): // the connection, a standby, a rollback, resources, a shutdown
		return fault.New(fault.Unavailable, "Postgres is unavailable: %s", e.Message)
	}
	return fault.New(fault.Failed, "Postgres failed: %s (%s)", e.Message, e.Code)
}

func cause(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errors.New(errno.Error())
	}
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	switch {
	case errors.As(err, new(*net.DNSError)):
		return errors.New("its host name does not resolve")
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return errors.New("its TLS certificate is not trusted, or is for another host")
	case pgconn.Timeout(err) || errors.Is(err, context.DeadlineExceeded):
		return errSilent
	case connecting && !errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("no connection could be set up: check the port and sslmode in the URL")
	}
	return errors.New("the connection was lost")
}

// worthRetrying reports whether a failure may be that of a connection from before a restart.
func worthRetrying(err error) bool {
	return fault.Is(err, fault.Unavailable) && !errors.Is(err, errSilent)
}
