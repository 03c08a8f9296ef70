package conformance

func shapeTests() []test {
	return []test{
		{"FileAndDirectoryOfOneNameConflict", fileAndDirectoryOfOneNameConflict},
		{"RemovalAndAdditionConflict", removalAndAdditionConflict},
		{"LaterWriterDecidesTheKind", laterWriterDecidesTheKind},
		{"UnseenFileKeepsItsDirectory", unseenFileKeepsItsDirectory},
		{"AddedFileBringsItsDirectoryBack", addedFileBringsItsDirectoryBack},
	}
}

func fileAndDirectoryOfOneNameConflict(w *World) {
	ann, bob := w.Member("ann"), w.Member("bob")
	ann.Commit(Tree{"/orgs/o/a": "file", "/orgs/o/b": Dir, "/orgs/o/b/x": "1"})
	w.conflicts(bob.try(Tree{"/orgs/o/a": Dir, "/orgs/o/a/x": "1"}), "/orgs/o/a")
	w.conflicts(bob.try(Tree{"/orgs/o/a/x": "1"}), "/orgs/o/a/x")
	w.conflicts(bob.try(Tree{"/orgs/o/b": "file"}), "/orgs/o/b")
}

func removalAndAdditionConflict(w *World) {
	w.Member("ann").Commit(Tree{"/orgs/o/d": Dir, "/orgs/o/d/old": "1", "/orgs/o/e": Dir})
	ann, bob := w.Member("ann"), w.Member("bob")
	ann.Commit(Tree{"/orgs/o/d/new": "1", "/orgs/o/e": Gone})
	w.conflicts(bob.try(Tree{"/orgs/o/d": Gone, "/orgs/o/d/old": Gone}), "/orgs/o/d")
	w.conflicts(bob.try(Tree{"/orgs/o/d": "file", "/orgs/o/d/old": Gone}), "/orgs/o/d")
	w.conflicts(bob.try(Tree{"/orgs/o/e/x": "1"}), "/orgs/o/e/x")
}

func laterWriterDecidesTheKind(w *World) {
	w.Member("ann").Commit(Tree{"/user/b": Dir, "/user/b/c": Dir})
	early, late := w.Member("ann"), w.Member("ann")
	early.Commit(Tree{"/user/a": Dir, "/user/a/d": Dir, "/user/a/d/x": "1", "/user/b": "file", "/user/b/c": Gone})
	result := late.Commit(Tree{"/user/a": "file", "/user/b/c/x": "1"})
	w.paths(result.Changed, "/user/a", "/user/a/d", "/user/a/d/x", "/user/b", "/user/b/c", "/user/b/c/x")
	w.paths(result.Overwrote, "/user/a", "/user/a/d", "/user/a/d/x", "/user/b")
	w.Equal(w.Member("ann").Tree(), Tree{"/user/a": "file", "/user/b": Dir, "/user/b/c": Dir, "/user/b/c/x": "1"})
}

func unseenFileKeepsItsDirectory(w *World) {
	w.Member("ann").Commit(Tree{"/user/d": Dir, "/user/d/e": Dir, "/user/d/e/old": "1", "/user/d/f": Dir})
	adder, remover := w.Member("ann"), w.Member("ann")
	adder.Commit(Tree{"/user/d/e/new": "1"})
	result := remover.Commit(Tree{"/user/d": Gone, "/user/d/e": Gone, "/user/d/e/old": Gone, "/user/d/f": Gone})
	w.paths(result.Changed, "/user/d/e/old", "/user/d/f")
	w.paths(result.Overwrote)
	w.Equal(w.short(result.Now[0].Entry), Dir)
	w.Equal(w.Member("ann").Tree(), Tree{"/user/d": Dir, "/user/d/e": Dir, "/user/d/e/new": "1"})
}

func addedFileBringsItsDirectoryBack(w *World) {
	remover := w.Member("ann")
	req := remover.Request(Tree{"/user/d": Dir, "/user/d/e": Dir, "/user/d/old": "1"})
	req.Changes[0].To.Mode = 0o700
	w.Must(second(remover.Send(req)))
	adder := w.Member("ann")
	remover.Commit(Tree{"/user/d": Gone, "/user/d/e": Gone, "/user/d/old": Gone})

	req = adder.Request(Tree{"/user/d/e/new": "1"})
	req.Strict = true
	w.conflicts(adder.refused(req), "/user/d/e/new")
	result := adder.Commit(Tree{"/user/d/e/new": "1"})
	w.paths(result.Changed, "/user/d", "/user/d/e", "/user/d/e/new")
	w.Equal(result.Now[0].Mode, uint16(0o700))
	w.Equal(w.Member("ann").Tree(), Tree{"/user/d": Dir, "/user/d/e": Dir, "/user/d/e/new": "1"})
}
