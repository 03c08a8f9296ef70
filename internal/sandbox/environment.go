package sandbox

import (
	"maps"
	"os"
	"slices"
	"strings"

	"vendofs/control"
	"vendofs/fault"
)

const (
	envStore    = "VENDOFS_STORE"
	defaultPath = "/usr/local/bin:/usr/bin:/bin"
)

// environment is a command's variables, by name.
type environment map[string]string

// inherited keeps what describes the terminal and the locale. Any other variable may hold a secret,
// a proxy's URL included. An unconfined command could read them anyway, and loses only our own.
func inherited(host []string, unconfined bool) environment {
	env := environment{"PATH": defaultPath}
	for _, pair := range host {
		name, value, _ := strings.Cut(pair, "=")
		if harmless(name) || unconfined && !reserved(name) {
			env[name] = value
		}
	}
	return env
}

func harmless(name string) bool {
	switch name {
	case "PATH", "USER", "LOGNAME", "SHELL", "EDITOR", "VISUAL", "PAGER", "TZ", "LANG", "LANGUAGE", "CI",
		"TERM", "COLORTERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "NO_COLOR",
		"LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_MESSAGES", "LC_MONETARY", "LC_NUMERIC", "LC_TIME":
		return true
	}
	return false
}

func reserved(name string) bool {
	return name == envStore || name == control.EnvSocket || name == control.EnvSession
}

// add applies --env flags.
func (env environment) add(flags []string) error {
	for _, flag := range flags {
		name, value, given := strings.Cut(flag, "=")
		if !given {
			value, given = os.LookupEnv(name)
		}
		switch {
		case name == "":
			return fault.New(fault.Invalid, "--env takes NAME=VALUE, or NAME to pass on your own value")
		case reserved(name):
			return fault.New(fault.Invalid, "--env cannot set %s: the command reaches its own session and nothing else", name)
		case !given:
			return fault.New(fault.Invalid, "--env %s: that variable is not set; set it, or give --env %[1]s=VALUE", name)
		}
		env[name] = value
	}
	return nil
}

// list completes the environment for one session.
func (env environment) list(socket, dir string, searchPath ...string) []string {
	all := maps.Clone(env)
	all[control.EnvSocket], all["PWD"], all["PATH"] = socket, dir, strings.Join(searchPath, ":")
	var list []string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		list = append(list, name+"="+all[name])
	}
	return list
}
