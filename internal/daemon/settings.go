package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"vendofs/control"
	"vendofs/fault"
)

// Setting describes one setting. Its flag wins over its environment variable, and that over a
// line in the data directory's settings file, which uses the variable's name.
type Setting struct {
	Flag    string
	Default string
	Usage   string
	parse   func(s *settings, text string) error
}

// Env returns the name of the setting's environment variable.
func (s Setting) Env() string {
	return "VENDOFS_" + strings.ToUpper(strings.ReplaceAll(s.Flag, "-", "_"))
}

const (
	embeddedStore = "embedded"
	postgresStore = "postgres"
	unbounded     = math.MaxInt
)

type settings struct {
	storeURL        string // empty for the embedded store; a secret
	maxFileSize     int64
	cacheSize       int64
	keepRevisions   int
	keepCheckpoints int
	keepDeleted     time.Duration
	keepClosed      time.Duration
	approvalWindow  time.Duration
	shown           []control.Setting
}

// Settings lists the daemon's settings.
func Settings() []Setting {
	return []Setting{
		{"store", embeddedStore, "where commits are kept: embedded, or a postgres:// URL", (*settings).parseStore},
		{"max-file-size", "16GiB", "largest file that can be committed",
			func(s *settings, text string) error { return parseSize(&s.maxFileSize, text) }},
		{"keep-revisions", "50", "revisions kept of each path, or unbounded",
			func(s *settings, text string) error { return parseCount(&s.keepRevisions, text) }},
		{"keep-deleted", "90d", "how long the revisions of a deleted path are kept",
			func(s *settings, text string) error { return parseDuration(&s.keepDeleted, text) }},
		{"keep-checkpoints", "100", "checkpoints kept of each session or scope, or unbounded",
			func(s *settings, text string) error { return parseCount(&s.keepCheckpoints, text) }},
		{"keep-closed", "7d", "how long a closed session can be reopened",
			func(s *settings, text string) error { return parseDuration(&s.keepClosed, text) }},
		{"approval-window", "2m", "how long a question waits before it is parked",
			func(s *settings, text string) error { return parseDuration(&s.approvalWindow, text) }},
		{"cache-size", "4GiB", "committed content kept on this disk when the store is Postgres",
			func(s *settings, text string) error { return parseSize(&s.cacheSize, text) }},
	}
}

func loadSettings(home string, flags map[string]string) (settings, error) {
	path := filepath.Join(home, settingsFile)
	file, err := readSettingsFile(path)
	if err != nil {
		return settings{}, err
	}
	var s settings
	for _, setting := range Settings() {
		text, source := setting.Default, "the default"
		if v := file[setting.Env()]; v != "" {
			text, source = v, setting.Env()+" in "+path
		}
		if v := os.Getenv(setting.Env()); v != "" {
			text, source = v, setting.Env()
		}
		if v, given := flags[setting.Flag]; given {
			text, source = v, "--"+setting.Flag
		}
		text = strings.TrimSpace(text)
		if err := setting.parse(&s, text); err != nil {
			return settings{}, fault.New(fault.Invalid, "bad setting %s: %w", source, err)
		}
		if text == s.storeURL {
			text = postgresStore
		}
		s.shown = append(s.shown, control.Setting{Name: setting.Env(), Value: text})
		delete(file, setting.Env())
	}
	if len(file) > 0 {
		return settings{}, fault.At(fault.Invalid, path, "unknown setting %q: `vendofs daemon run --help` lists them",
			slices.Min(slices.Collect(maps.Keys(file))))
	}
	return s, nil
}

func readSettingsFile(path string) (map[string]string, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	values := map[string]string{}
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(string(data), "\ufeff"))
	for i, line := range strings.Split(lines, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		name, value, ok := parseSetting(line)
		if !ok { // the line is not quoted, since it may hold a password
			return nil, fault.At(fault.Invalid, path, "line %d is not of the form NAME=value", i+1)
		}
		values[name] = value
	}
	return values, nil
}

// parseSetting reads NAME=value. Unlike a shell or a dotenv library, it expands nothing: a
// password may hold a dollar sign.
func parseSetting(line string) (name, value string, ok bool) {
	name, value, ok = strings.Cut(strings.TrimPrefix(line, "export "), "=")
	name, value = strings.TrimSpace(name), strings.TrimSpace(value)
	if !ok || name == "" || strings.ContainsAny(name, ":/ ") {
		return "", "", false
	}
	if value == "" || value[0] != '"' && value[0] != '\'' {
		value, _, _ = strings.Cut(value, " #")
		return name, value, true
	}
	value, rest, closed := strings.Cut(value[1:], value[:1])
	rest = strings.TrimSpace(rest)
	return name, value, closed && (rest == "" || rest[0] == '#')
}

func (s *settings) parseStore(text string) error {
	if text == embeddedStore {
		return nil
	}
	s.storeURL = text
	return checkStoreURL(text)
}

func checkStoreURL(url string) error {
	if !strings.HasPrefix(url, "postgres://") && !strings.HasPrefix(url, "postgresql://") {
		return fault.New(fault.Invalid, "the store's URL must start with postgres://")
	}
	return nil
}

func parseSize(into *int64, text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n == 0 || n > math.MaxInt64 {
		return fmt.Errorf("%q is not a size above zero, such as 1048576 or 16GiB", text)
	}
	*into = int64(n)
	return nil
}

func parseCount(into *int, text string) (err error) {
	if text == "unbounded" {
		*into = unbounded
	} else if *into, err = strconv.Atoi(text); err != nil || *into < 1 {
		return fmt.Errorf("%q is neither a whole number above zero nor \"unbounded\"", text)
	}
	return nil
}

func parseDuration(into *time.Duration, text string) (err error) {
	if *into, err = control.ParseDuration(text); err != nil || *into <= 0 {
		return fmt.Errorf("%q is not a time above zero, such as 90s, 2m, 12h or 30d", text)
	}
	return nil
}
