package daemon

import (
	"os"
	"testing"

	"github.com/google/uuid"
)

func TestOnlyMountsThatTheRecordsNameAreTheDataDirectorys(t *testing.T) {
	h, id := home{dir: t.TempDir()}, uuid.NewString()
	must(t, os.MkdirAll(h.path(sessionsDir, id), 0o700))
	must(t, record{Mount: "/here"}.write(h.path(sessionsDir, id)))
	for _, c := range []struct {
		name, source, dir string
		want              bool
	}{
		{"recorded", sourcePrefix + id, "/here", true},
		{"a sandbox's", sourcePrefix + id, h.path(runDir, id+mountSuffix), true},
		{"a restored backup's", sourcePrefix + id, "/there", false},
		{"another session's", sourcePrefix + uuid.NewString(), "/here", false},
		{"not a session's", sourcePrefix + "x/../" + id, "/here", false},
	} {
		if got := h.mounts(c.source, c.dir); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}
