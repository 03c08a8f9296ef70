package rowstore

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"strings"

	"github.com/google/uuid"

	"vendofs/fault"
	"vendofs/internal/disk"
	"vendofs/mounts"
)

// The first byte of a key says what its record is. Numbers in keys are big-endian, and | is a
// zero byte. Rows that exist now lie apart from all others, so that a listing never steps over
// old revisions.
const (
	appTag      = "a" // app: its grants, and where its history starts
	commitTag   = "c" // commit: its author, time and message
	endedTag    = "e" // dir|commit name: that commit replaced or deleted that name
	gapTag      = "g" // scope: the commits at which retention has left it incomplete
	stateTag    = "h" // the newest commit and epoch
	idTag       = "i" // request id: its commit, or 0 if it may not land
	pathsTag    = "l" // commit part: some of the addresses that it changed
	heldTag     = "m" // daemon id, part: some of the pieces of content that its sessions need
	peerTag     = "n" // daemon id: the snapshots that its sessions need
	pastTag     = "p" // dir|name|commit: a deletion, or a revision that was replaced
	liveTag     = "r" // dir|name: the revision that exists now
	expelledTag = "x" // org|user: the epoch of the last expulsion
	policyTag   = "y" // org: the globs of its policy.json

	firstTag = 'a'
	tags     = 'y' - firstTag + 1
)

// everything is the range of all of the store's keys.
func everything() Range { return Range{string(rune(firstTag)), string(rune(firstTag + tags))} }

// address is a path in the one tree that holds every owner: /users/ID/a for that user's /user/a,
// and /orgs/ID/a as it is.
type address string

const usersRoot = "/users/"

// addressOf returns where a path in one of user's writable mounts is kept.
func addressOf(user, path string) address {
	if mounts.Within(path, mounts.UserRoot) {
		return address(usersRoot + user + path[len(mounts.UserRoot):])
	}
	return address(path)
}

// user returns the user who owns a, if an org does not.
func (a address) user() (string, bool) {
	rest, ok := strings.CutPrefix(string(a), usersRoot)
	user, _, _ := strings.Cut(rest, "/")
	return user, ok
}

// path returns the workspace path at which the owner sees a.
func (a address) path() string {
	if user, ok := a.user(); ok {
		return mounts.UserRoot + string(a[len(usersRoot)+len(user):])
	}
	return string(a)
}

// scope returns the unit of access that a lies in: its app, or else its mount.
func (a address) scope() address {
	if user, ok := a.user(); ok {
		return a[:len(usersRoot)+len(user)]
	}
	place := mounts.Locate(string(a))
	if app, ok := place.App(); ok {
		return address(app)
	}
	return a[:len(mounts.OrgsRoot)+1+len(place.Org)]
}

func (a address) parent() address { return address(mounts.Parent(string(a))) }

// isMount reports whether a is the root of a mount, which always exists and has no row.
func (a address) isMount() bool { return strings.Count(string(a), "/") <= 2 }

// isApp reports whether a is an app's own directory.
func (a address) isApp() bool { return !a.isMount() && a.scope() == a }

// longDir is the length past which a directory stands in keys as its hash, and in values in full.
const longDir = 640

func dirKey(tag string, dir address) string {
	if len(dir) > longDir {
		sum := sha256.Sum256([]byte(dir))
		return tag + hex.EncodeToString(sum[:]) + "\x00"
	}
	return tag + string(dir) + "\x00"
}

func liveKey(a address) string {
	dir, name := mounts.Split(string(a))
	return dirKey(liveTag, address(dir)) + name
}

func pastPrefix(a address) string {
	dir, name := mounts.Split(string(a))
	return dirKey(pastTag, address(dir)) + name + "\x00"
}

func pastKey(a address, n Number) string { return pastPrefix(a) + n.key() }

func endedKey(a address, by Number) string {
	dir, name := mounts.Split(string(a))
	return dirKey(endedTag, address(dir)) + by.key() + name
}

func idKey(id uuid.UUID) string           { return idTag + string(id[:]) }
func expelledKey(org, user string) string { return expelledTag + org + "\x00" + user }

const numberSize = 8

func (n Number) key() string {
	var b [numberSize]byte
	binary.BigEndian.PutUint64(b[:], uint64(n))
	return string(b[:])
}

// numberIn returns the commit that follows the tag of a key, or 0 if the key is damaged.
func numberIn(key string) Number {
	if len(key) <= numberSize {
		return 0
	}
	return Number(binary.BigEndian.Uint64([]byte(key[1:])))
}

// prefixed returns the range of keys that start with prefix, whose last byte is not 0xff.
func prefixed(prefix string) Range {
	last := len(prefix) - 1
	return Range{From: prefix, To: prefix[:last] + string([]byte{prefix[last] + 1})}
}

// addressIn returns the address in the key of a live or past row, as far as the key shows it.
func addressIn(key string) address {
	dir, rest, _ := strings.Cut(key[1:], "\x00")
	name, _, _ := strings.Cut(rest, "\x00")
	return address(dir + "/" + name)
}

const checksumSize = 4

// record builds a record. Its value ends in a checksum that covers the key too.
func record(key string, fill func(*disk.Encoder)) Record {
	w := make(disk.Encoder, 0, 80)
	fill(&w)
	return Record{Key: key, Value: binary.LittleEndian.AppendUint32(w, disk.Checksum([]byte(key), w))}
}

func numberRecord(key string, n uint64) Record {
	return record(key, func(w *disk.Encoder) { w.Uint(n) })
}

func (rec Record) intact() bool {
	body := len(rec.Value) - checksumSize
	return body >= 0 && binary.LittleEndian.Uint32(rec.Value[body:]) == disk.Checksum([]byte(rec.Key), rec.Value[:body])
}

// read gives the value to parse, unless there is none.
func (rec Record) read(parse func(*disk.Decoder)) error {
	if rec.Value == nil {
		return nil
	}
	if !rec.intact() {
		return rec.damaged()
	}
	r := disk.Decode(rec.Value[:len(rec.Value)-checksumSize])
	if parse(r); r.Err() != nil {
		return rec.damaged()
	}
	return nil
}

func (rec Record) isRow() bool {
	return strings.HasPrefix(rec.Key, liveTag) || strings.HasPrefix(rec.Key, pastTag)
}

func (rec Record) damaged() error {
	switch {
	case rec.isRow():
		return fault.At(fault.Corrupt, addressIn(rec.Key).path(), "its row in the store is damaged")
	case strings.HasPrefix(rec.Key, commitTag) || strings.HasPrefix(rec.Key, pathsTag):
		return fault.New(fault.Corrupt, "the record of commit %d is damaged", numberIn(rec.Key))
	}
	return fault.New(fault.Corrupt, "a record in the store is damaged")
}

// version is a revision as it is stored.
type version struct {
	at address
	Revision
	until   Number // the commit that replaced a revision that existed
	deleted int64  // when a deletion was committed, in nanoseconds since 1970
}

func (v version) row() Row { return Row{Path: v.at.path(), Revision: v.Revision} }

func (v version) key() string {
	if v.Exists() && v.until == 0 {
		return liveKey(v.at)
	}
	return pastKey(v.at, v.Commit)
}

func (v version) record() Record {
	return record(v.key(), func(w *disk.Encoder) {
		v.Encode(w)
		w.Uint(uint64(v.until))
		w.Int(v.deleted)
		if len(v.at.parent()) > longDir {
			w.Text(string(v.at))
		}
	})
}

// version reads a live or past row. Without a value it is the zero version.
func (rec Record) version() (v version, err error) {
	err = rec.read(func(r *disk.Decoder) {
		v = version{Revision: DecodeRevision(r), until: Number(r.Uint()), deleted: r.Int()}
		if r.Left() == 0 {
			v.at = addressIn(rec.Key)
		} else if v.at = address(r.Text()); !strings.HasPrefix(string(v.at), "/") {
			r.Fail()
		}
	})
	return v, err
}

func encodeTexts[T ~string](w *disk.Encoder, texts []T) {
	w.Uint(uint64(len(texts)))
	for _, text := range texts {
		w.Text(string(text))
	}
}

func decodeTexts[T ~string](r *disk.Decoder) []T {
	texts := make([]T, r.Count())
	for i := range texts {
		texts[i] = T(r.Text())
	}
	return texts
}
