package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"vendofs/control"
	"vendofs/fault"
	"vendofs/internal/sandbox"
)

// diagnosis is the result of doctor.
type diagnosis struct {
	OK     bool      `json:"ok"`
	Checks []finding `json:"checks"`
}

type finding struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

func (d *diagnosis) add(name, working string, err error, fix string) {
	if err == nil {
		d.Checks = append(d.Checks, finding{Name: name, OK: true, Detail: working})
		return
	}
	d.OK, d.Checks = false, append(d.Checks, finding{Name: name, Detail: err.Error(), Fix: fix})
}

func (c *cli) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Try a mount and a sandbox, and say what this machine lacks",
		Long: `Start the daemon, mount a new session, write a file in it, and run a command there in a
sandbox. For each step that fails, say why and how to mend it, and exit 1. Nothing is
committed, and the session is closed again.`,
		Example: "  vendofs doctor",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			d := c.diagnose(cmd.Context())
			if printResult(c, d, c.describeDiagnosis); !d.OK {
				return exitFailed
			}
			return nil
		},
	}
}

func (c *cli) diagnose(ctx context.Context) diagnosis {
	d := diagnosis{OK: true}
	info, err := call(ctx, c, control.DaemonStatus, control.None{})
	working := fmt.Sprintf("version %s, data in %s, %s free", info.Version, info.Home, size(info.Free))
	if err == nil && info.Version != control.Version {
		err = fault.New(fault.Unavailable, "the daemon is of version %s, and this command of %s", info.Version, control.Version)
		d.add("daemon", working, err, "vendofs daemon stop")
	} else {
		d.add("daemon", working, err, "")
	}
	for _, problem := range info.Problems {
		d.add("daemon", "", errors.New(problem), "")
	}

	var box *openBox
	if err != nil {
		d.add("mount", "", errors.New("not tried, since it needs the daemon"), "")
	} else {
		if box, err = c.openSandbox(ctx, control.SandboxRequest{}); err == nil {
			defer box.close()
			err = tryFile(filepath.Join(string(box.Session.Mount), "user", "scratch", "doctor"))
		}
		d.add("mount", "a session was mounted, written and read", err, sandbox.MountAdvice())
	}

	if err == nil {
		d.add("sandbox", "a command ran confined, and reached its session", trySandbox(ctx, box.place(), "status"), "")
	} else {
		d.add("sandbox", "a command ran confined", tryBareSandbox(ctx), "")
	}
	return d
}

func tryFile(path string) error {
	const sample = "written by vendofs doctor\n"
	if err := os.WriteFile(path, []byte(sample), 0o600); err != nil {
		return err
	}
	back, err := os.ReadFile(path)
	if err == nil && string(back) != sample {
		err = fault.At(fault.Corrupt, path, "it does not hold what was just written")
	}
	return errors.Join(err, os.Remove(path))
}

// tryBareSandbox has a plain directory stand in for the mount, so that one run shows every fault.
func tryBareSandbox(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "vendofs-doctor-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := os.Mkdir(filepath.Join(dir, "user"), 0o700); err != nil {
		return err
	}
	return trySandbox(ctx, sandbox.Session{Mount: dir, Socket: control.SocketIn(dir)}, "version")
}

func trySandbox(ctx context.Context, place sandbox.Session, verb string) error {
	command, err := sandbox.New(sandbox.Options{Command: []string{"vendofs", verb}})
	if err != nil {
		return err
	}
	code, output, err := command.Capture(ctx, place)
	if err == nil && code != 0 {
		err = fmt.Errorf("inside it, `vendofs %s` exited with %d: %s", verb, code, strings.TrimSpace(output))
	}
	return err
}

func (c *cli) describeDiagnosis(d diagnosis) {
	for _, f := range d.Checks {
		verdict := green("ok    ")
		if !f.OK {
			verdict = red("failed")
		}
		c.stdout.linef("%s  %-7s  %s", verdict, f.Name, f.Detail)
		if f.Fix != "" {
			c.stdout.linef("%17sTo mend it: %s", "", f.Fix)
		}
	}
}
