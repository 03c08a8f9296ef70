package conformance

import (
	"vendofs/fault"
	"vendofs/mounts"
	"vendofs/rowstore"
)

const (
	apps = "/orgs/o/apps"
	web  = apps + "/web"
)

func accessTests() []test {
	return []test{
		{"FirstGrantCreatesTheApp", firstGrantCreatesTheApp},
		{"BadGrantsAreRefused", badGrantsAreRefused},
		{"HighestGrantWins", highestGrantWins},
		{"HiddenAppIsLikeNoApp", hiddenAppIsLikeNoApp},
		{"RevocationStopsACommitBeforeItsConflict", revocationStopsACommit},
		{"RefreshFollowsGrants", refreshFollowsGrants},
		{"ExpulsionHoldsUntilAssertedAnew", expulsionHoldsUntilAssertedAnew},
		{"NamesakeInheritsNothing", namesakeInheritsNothing},
		{"AppsDirectoryStays", appsDirectoryStays},
	}
}

func (w *World) grantWeb(who mounts.Principal, level mounts.Level) []mounts.Grant {
	w.Helper()
	grants, err := w.Store.Grant(w.Context(), "host", web, mounts.Grant{Principal: who, Level: level})
	w.Must(err)
	return grants
}

func firstGrantCreatesTheApp(w *World) {
	w.Fails(second(w.Store.Grants(w.Context(), web)), fault.NotFound)
	w.Fails(w.Member("ann").try(Tree{apps: Dir, web: Dir}), fault.NotFound)
	w.grantWeb("user:ann", mounts.Viewer)
	w.grantWeb("team:dev", mounts.Viewer)
	want := []mounts.Grant{{Principal: "team:dev", Level: mounts.Viewer}, {Principal: "user:ann", Level: mounts.Owner}}
	w.Equal(w.grantWeb("user:ann", mounts.Owner), want)
	w.Equal(w.Head(), rowstore.Number(1))
	w.Equal(w.Member("ann").Tree(), Tree{apps: Dir, web: Dir})

	w.Must(second(w.Store.Revoke(w.Context(), web, "user:ann")))
	grants, err := w.Store.Grants(w.Context(), web)
	w.Must(err)
	w.Equal(grants, want[:1])
	w.Fails(second(w.Store.Revoke(w.Context(), web, "user:ann")), fault.NotFound, "no grant")
}

func badGrantsAreRefused(w *World) {
	for _, path := range []string{apps, web + "/x", web + "/", apps + "/..", apps + "/", "/user/apps/web", "/orgs/a\nb/apps/web"} {
		w.Fails(second(w.Store.Grant(w.Context(), "host", path, mounts.Grant{Principal: "user:ann", Level: mounts.Owner})), fault.Invalid)
	}
	for _, g := range []mounts.Grant{{Principal: "ann", Level: mounts.Owner}, {Principal: "org:other", Level: mounts.Owner}, {Principal: "user:ann"}} {
		w.Fails(second(w.Store.Grant(w.Context(), "host", web, g)), fault.Invalid)
	}
	w.Fails(w.Store.Expel(w.Context(), "o/x", "ann"), fault.Invalid)
	w.Equal(w.Head(), rowstore.Number(0))
}

func highestGrantWins(w *World) {
	w.grantWeb("org:o", mounts.Viewer)
	w.grantWeb("team:dev", mounts.Editor)
	w.grantWeb("user:bob", mounts.Viewer)
	w.grantWeb("user:eve", mounts.Owner)

	viewer := w.Member("ann")
	w.Fails(viewer.try(Tree{web + "/a": "1"}), fault.Forbidden)
	w.Fails(w.Store.Can(w.Context(), viewer.Caller, web+"/a", mounts.Nothing, mounts.Leaf), fault.Forbidden)
	editor := w.As(mounts.Identity{User: "bob", Teams: []string{"o/dev"}})
	w.Must(w.Store.Can(w.Context(), editor.Caller, web+"/a", mounts.Nothing, mounts.Leaf))
	editor.Commit(Tree{web + "/a": "1"})
	w.Fails(editor.try(Tree{web: Gone, web + "/a": Gone}), fault.Forbidden)
	w.Fails(w.As(mounts.Identity{User: "cy", Orgs: []string{"o"}, Teams: []string{"other/dev"}}).try(Tree{web + "/b": "1"}), fault.Forbidden)
	w.Fails(w.As(mounts.Identity{User: "eve"}).try(Tree{web + "/b": "1"}), fault.NotFound)
	w.admin().Commit(Tree{web + "/a": "2"})
	w.Member("eve").Commit(Tree{web: Gone, web + "/a": Gone})
}

// answers puts every question about a file to the store.
func (s *Session) answers(path string) (texts []string) {
	w, ctx := s.w, s.w.Context()
	for _, err := range []error{
		s.try(Tree{path: "mine"}),
		w.Store.Can(ctx, s.Caller, path, mounts.Leaf, mounts.Leaf),
		second(w.Store.Revisions(ctx, s.Caller, path, 0)),
		second(w.Store.Log(ctx, s.Caller, path, 0)),
		second(w.Store.Log(ctx, s.Caller, mounts.Parent(path), 0)),
		second(w.Store.Show(ctx, s.Caller, path, 1)),
		second(w.Store.Inverse(ctx, s.Caller, 2)),
	} {
		w.Fails(err, fault.NotFound)
		texts = append(texts, err.Error())
	}
	return texts
}

func hiddenAppIsLikeNoApp(w *World) {
	boss := w.admin()
	boss.Commit(Tree{apps: Dir})
	eve := w.Member("eve")
	before := eve.answers(web + "/a")
	boss.Commit(Tree{web: Dir, web + "/a": "secret"})
	w.Equal(eve.behind(), 0)
	boss.Commit(Tree{web + "/a": "secret 2", "/orgs/o/open": "1"})
	w.Equal(eve.Refresh(), Tree{"/orgs/o/open": "1"})
	w.Equal(eve.answers(web+"/a"), before)
	w.Equal(eve.Tree(), Tree{apps: Dir, "/orgs/o/open": "1"})
	w.Equal(eve.log("", 0), [][]string{{"/orgs/o/open"}, {apps}})
	w.Equal(eve.log(apps, 0), [][]string{{apps}})
	w.Equal(eve.inverse(3), Tree{"/orgs/o/open": Gone})

	rows, err := w.Store.List(w.Context(), eve.View, web)
	w.Must(err)
	got, err := w.Store.Get(w.Context(), eve.View, web, web+"/a")
	w.Must(err)
	conflicts, err := w.Store.Conflicts(w.Context(), eve.Caller, eve.Request(Tree{web + "/a": "mine"}).Changes, true)
	w.Must(err)
	commits, _, err := w.Store.Since(w.Context(), &eve.Caller, 1)
	w.Must(err)
	w.Equal([]int{len(rows), len(conflicts), len(commits), len(commits[0].Paths)}, []int{0, 0, 1, 1})
	w.Equal(got, make([]rowstore.Revision, 2))

	w.Trim(1)
	w.Must(second(w.Store.At(w.Context(), eve.Caller, 2)))
	w.Fails(second(w.Store.At(w.Context(), boss.Caller, 2)), fault.Gone)
}

func revocationStopsACommit(w *World) {
	w.grantWeb("user:ann", mounts.Editor)
	w.Member("ann").Commit(Tree{"/orgs/o/a": "1", web + "/a": "1"})
	ann := w.Member("ann")
	w.admin().Commit(Tree{"/orgs/o/a": "2", web + "/a": "2"})
	edits := Tree{"/orgs/o/a": "ann", web + "/a": "ann"}
	w.grantWeb("user:ann", mounts.Viewer)
	w.Fails(ann.try(edits), fault.Forbidden)
	w.Must(second(w.Store.Revoke(w.Context(), web, "user:ann")))
	w.Fails(ann.try(edits), fault.NotFound)
	w.Fails(second(w.Store.Show(w.Context(), ann.Caller, web+"/a", 0)), fault.NotFound)
	w.Equal(ann.Tree()[web+"/a"], "1")
}

func refreshFollowsGrants(w *World) {
	app := Tree{web: Dir, web + "/d": Dir, web + "/d/a": "1"}
	boss := w.admin()
	boss.Commit(Tree{apps: Dir})
	boss.Commit(app)
	ann := w.Member("ann")
	w.Equal(w.diff(ann.View, w.As(mounts.Identity{User: "ann", Admin: []string{"o"}}).View), app)
	w.grantWeb("user:ann", mounts.Viewer)
	w.Equal(ann.Refresh(), app)
	w.Must(second(w.Store.Revoke(w.Context(), web, "user:ann")))
	boss.Commit(Tree{web + "/later": "secret"})
	w.Equal(ann.Refresh(), Tree{web: Gone, web + "/d": Gone, web + "/d/a": Gone})
}

func expulsionHoldsUntilAssertedAnew(w *World) {
	id := mounts.Identity{User: "ann", Orgs: []string{"other"}, Admin: []string{"o"}}
	ann, bob := w.As(id), w.Member("bob")
	w.Must(w.Store.Expel(w.Context(), "o", "ann"))
	bob.Commit(Tree{"/orgs/o/a": "1"})
	w.Fails(ann.try(Tree{"/orgs/o/b": "1", "/user/a": "1"}), fault.NotFound)
	w.Equal(ann.behind(), 0)
	w.Equal(len(ann.log("", 0)), 0)
	w.Equal(ann.Refresh(), Tree{})
	w.paths(ann.View.Rights.Orgs, "other")
	ann.Commit(Tree{"/orgs/other/a": "1"})

	back := w.As(id)
	back.Commit(Tree{"/orgs/o/b": "1"})
	w.Fails(ann.try(Tree{"/orgs/o/c": "1"}), fault.NotFound)
	w.Must(w.Store.Expel(w.Context(), "o", "ann"))
	w.Fails(back.try(Tree{"/orgs/o/c": "1"}), fault.NotFound)
}

func namesakeInheritsNothing(w *World) {
	w.grantWeb("user:ann", mounts.Owner)
	ann := w.Member("ann")
	old := ann.Commit(Tree{web + "/a": "secret", web + "/old": "secret"}).Commit
	removal := ann.Commit(Tree{web: Gone, web + "/a": Gone, web + "/old": Gone}).Commit
	w.Equal(w.admin().show(web+"/old", 1), "secret")

	w.Equal(w.grantWeb("user:bob", mounts.Owner), []mounts.Grant{{Principal: "user:bob", Level: mounts.Owner}})
	bob := w.Member("bob")
	bob.Commit(Tree{web + "/a": "new"})
	w.Equal(w.Member("ann").Tree(), Tree{apps: Dir})
	w.Fails(ann.try(Tree{web + "/b": "1"}), fault.NotFound)
	for _, s := range []*Session{bob, w.admin()} {
		w.Equal(s.revisions(web+"/a"), []uint64{3})
		w.Equal(s.log(web, 0), [][]string{{web + "/a"}, {web}})
		w.Fails(second(w.Store.Show(w.Context(), s.Caller, web+"/a", 1)), fault.Gone)
		w.Fails(second(w.Store.Show(w.Context(), s.Caller, web+"/old", 1)), fault.NotFound)
	}
	w.Equal(bob.log("", 0), [][]string{{web + "/a"}, {web}, {apps}})
	w.Fails(second(w.Store.Inverse(w.Context(), bob.Caller, removal)), fault.NotFound)
	then, err := w.Store.At(w.Context(), bob.Caller, old)
	w.Must(err)
	w.Equal(w.tree(then), Tree{apps: Dir})

	// Replacing an app in one commit ends it as well.
	bob.Commit(Tree{web: "file", web + "/a": Gone})
	w.grantWeb("user:cy", mounts.Viewer)
	w.Equal(w.Member("bob").Tree(), Tree{apps: Dir})
	w.Equal(w.Member("cy").log("", 0), [][]string{{apps}})
	w.Equal(w.Member("cy").show(web, 0), "file")
}

func appsDirectoryStays(w *World) {
	ann := w.Member("ann")
	w.Fails(ann.try(Tree{apps: "file"}), fault.Forbidden)
	w.grantWeb("user:bob", mounts.Owner)
	ann.Commit(Tree{apps: Dir})
	w.Fails(w.admin().try(Tree{apps: Gone, web: Gone}), fault.Forbidden)
	w.Equal(w.admin().inverse(1), Tree{web: Gone})
}
