// Package rowstore holds the committed state: every revision of every path, the commits that
// made them, and the grants.
//
// Store has the rules, and a Backend only keeps records in transactions. The package promises
// that a commit lands whole or not at all, that commits have one order without gaps, that the
// committed tree is always a tree, and that nothing a caller may not view shows in a result or an
// error. It leaves to its callers the syncing of content before a commit, and the list of
// snapshots that retention must spare.
package rowstore
