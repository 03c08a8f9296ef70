package integration

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"testing"

	"vendofs/content"
	"vendofs/control"
	"vendofs/fault"
	"vendofs/history"
	"vendofs/internal/disk"
)

func TestLimitOnALedgerLine(t *testing.T) {
	l := newLimited(t, 256*miB)
	ask := func(id string, size int) string {
		line := fmt.Sprintf(`{"kind":"ask","approvalId":%q,"taskId":"t","owner":null,"toolName":"t","legTracked":true,"mintedAtMs":1,"expiresAtMs":2,"more":"`, id)
		return "\n" + line + strings.Repeat("x", size-len(line)-2) + "\"}\n"
	}
	l.w.StopDaemon()
	ledger, err := os.OpenFile(approvalLedgerPath(l.w), os.O_CREATE|os.O_WRONLY, 0o600)
	l.w.must(err)
	defer ledger.Close()
	// The hole is a line of twice the daemon's memory.
	_, err = ledger.WriteAt([]byte(ask("over", miB+1)+ask("under", miB)+strings.Repeat("[", miB)), 512*miB)
	l.w.must(err)
	l.start()
	found := approvalList(l.w).CrashConverged
	if corrupt := approvalDaemon(l.w).Ledger.CorruptLines; corrupt != 3 || len(found) != 1 || found[0].ApprovalID != "under" {
		t.Fatalf("the start found %d corrupt lines, and the asks %+v", corrupt, found)
	}
	l.w.Run("audit", "verify").Want(1, "limit of 1 MiB")
	l.w.StopDaemon()
	l.w.must(ledger.Truncate(0))
}

const limitArchiveMagic = "vendofs history 1\n"

// limitArchive streams an archive in which up to count directories are tracked.
func limitArchive(count int) io.ReadCloser {
	const opTrack, perRecord = 2, 5000
	r, w := io.Pipe()
	go func() {
		digest := sha256.New()
		out := io.MultiWriter(w, digest)
		_, err := io.WriteString(out, limitArchiveMagic)
		for first := 0; first < count && err == nil; first += perRecord {
			var e disk.Encoder
			e.Uint(opTrack)
			e.Uint(perRecord)
			for i := range perRecord {
				e.Text(fmt.Sprint("directory-", first+i))
				e.Uint(uint64(history.Dir))
				e.Uint(0o755)
				content.Ref{}.Encode(&e)
				e.Text("")
				e.Text("")
				content.Ref{}.Encode(&e)
			}
			_, err = out.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(len(e))), e...))
		}
		// A write fails only once the reader has stopped.
		_, _ = out.Write(make([]byte, 4))
		_, _ = w.Write(digest.Sum(nil))
		w.Close()
	}()
	return r
}

func (l limited) importArchive(archive io.ReadCloser) error {
	defer archive.Close()
	_, err := control.Import.Send(l.w.Context(), l.w.Client(), control.Scope{Name: "imported"}, archive)
	return err
}

func TestLimitOnAnArchiveThatNeverEnds(t *testing.T) {
	l := newLimited(t, 1536*miB)
	hugeRecord := binary.LittleEndian.AppendUint32([]byte(limitArchiveMagic), math.MaxUint32)
	err := l.importArchive(io.NopCloser(io.MultiReader(bytes.NewReader(hugeRecord), limitFiller{})))
	if !fault.Is(err, fault.Invalid) || !strings.Contains(err.Error(), "limit of 4 MiB") {
		t.Fatalf("a record of 4 GiB gives %v", err)
	}
	l.wantTooLarge(l.importArchive(limitArchive(math.MaxInt)), "about 1.5 million")
	l.w.must(l.importArchive(limitArchive(5000)))
}
