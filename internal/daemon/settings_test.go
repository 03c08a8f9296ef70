package daemon

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"vendofs/fault"
)

func homeWithSettings(t *testing.T, text string) string {
	for _, s := range Settings() {
		t.Setenv(s.Env(), "")
	}
	home := t.TempDir()
	must(t, os.WriteFile(filepath.Join(home, settingsFile), []byte(text), 0o600))
	return home
}

func TestFlagBeatsEnvironmentBeatsFile(t *testing.T) {
	home := homeWithSettings(t, "\ufeffVENDOFS_KEEP_DELETED=3d # why\r\n\r\n# a comment\r\n"+
		"VENDOFS_KEEP_REVISIONS = 7 # why\r\nVENDOFS_MAX_FILE_SIZE=1\r\nVENDOFS_KEEP_CHECKPOINTS=\"unbounded\"")
	t.Setenv("VENDOFS_KEEP_REVISIONS", "8")
	t.Setenv("VENDOFS_MAX_FILE_SIZE", "2")
	s := get(loadSettings(home, map[string]string{"max-file-size": "3MiB"}))(t)
	if s.keepDeleted != 72*time.Hour || s.keepRevisions != 8 || s.maxFileSize != 3<<20 || s.keepCheckpoints != unbounded || s.approvalWindow != 2*time.Minute {
		t.Errorf("got %+v", s)
	}
}

func TestMalformedSettingIsNamed(t *testing.T) {
	for text, says := range map[string]string{
		"VENDOFS_MAX_FILE_SIZE=huge":  "VENDOFS_MAX_FILE_SIZE in ",
		"VENDOFS_MAX_FILE_SIZE=0":     "above zero",
		"VENDOFS_KEEP_REVISIONS=-1":   `"-1"`,
		"VENDOFS_KEEP_CHECKPOINTS=0":  "unbounded",
		"VENDOFS_APPROVAL_WINDOW=120": "such as 90s",
		"VENDOFS_KEEP_REVISION=3":     `unknown setting "VENDOFS_KEEP_REVISION"`,
		"\n\nkeep three":              "line 3",
		"# one\r\n# two\rkeep three":  "line 3",
		"VENDOFS_STORE=mysql://x":     "postgres://",
	} {
		refused(loadSettings(homeWithSettings(t, text), nil))(t, fault.Invalid, says)
	}
}

func TestStoreURLIsNeverShown(t *testing.T) {
	s := get(loadSettings(homeWithSettings(t, "VENDOFS_STORE=postgres://u:secret@db/x"), nil))(t)
	if s.storeURL != "postgres://u:secret@db/x" || s.shown[0].Value != postgresStore {
		t.Errorf("got %+v", s)
	}
	for _, text := range []string{"VENDOFS_STORE=postgress://u:secret@db", "VENDOFS_STORE='postgres://u:secret@db", "postgres://u:secret@db"} {
		if _, err := loadSettings(homeWithSettings(t, text), nil); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestPasswordKeepsItsDollarSign(t *testing.T) {
	const url = "postgres://u:pa$SWORD@db/x"
	if s := get(loadSettings(homeWithSettings(t, "VENDOFS_STORE="+url), nil))(t); s.storeURL != url {
		t.Errorf("got %s", s.storeURL)
	}
}

func FuzzSettingsFile(f *testing.F) {
	f.Add("# comment\nexport VENDOFS_MAX_FILE_SIZE='1.5 GiB' # more\nVENDOFS_KEEP_DELETED=65535d\n")
	f.Add("VENDOFS_STORE=\"postgres://u:p$#@h\"\nVENDOFS_KEEP_REVISIONS = unbounded")
	f.Add("VENDOFS_CACHE_SIZE=\"")
	home := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		load := func(text string) (settings, error) {
			if err := os.WriteFile(filepath.Join(home, settingsFile), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
			return loadSettings(home, nil)
		}
		s, err := load("\n" + text)
		if typed, typedErr := load("\ufeff\r\n" + strings.ReplaceAll(text, "\n", "\r\n")); (err == nil) != (typedErr == nil) || !reflect.DeepEqual(typed, s) {
			t.Fatalf("with CRLF it gives %+v, %v, and without %+v, %v", typed, typedErr, s, err)
		}
		if err != nil && !fault.Is(err, fault.Invalid) {
			t.Fatal(err)
		}
		if err == nil && (min(s.maxFileSize, s.cacheSize) <= 0 || min(s.keepRevisions, s.keepCheckpoints) <= 0 || min(s.keepDeleted, s.keepClosed, s.approvalWindow) <= 0) {
			t.Fatalf("it was accepted as %+v", s)
		}
	})
}
