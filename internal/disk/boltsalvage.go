package disk

import (
	"cmp"
	"slices"
)

// SalvageBoltFile gives found the records that can still be read from a bbolt file of one bucket,
// in the order of the tree, and calls gap wherever some may be missing. The bytes last until found
// returns.
func SalvageBoltFile(path string, found func(key, value []byte), gap func()) error {
	return withBoltFile(path, func(b *boltFile) error { return b.salvage(found, gap) })
}

func (b *boltFile) salvage(found func(key, value []byte), gap func()) error {
	if err := b.overruleSpare(); err != nil {
		return err
	}
	if err := b.adoptOrphans(); err != nil {
		return err
	}
	for _, id := range b.leaves {
		if id == 0 {
			gap()
		} else if err := b.records(id, found); err != nil {
			return err
		}
	}
	return nil
}

// records reads a leaf that was found to be sound.
func (b *boltFile) records(id uint64, found func(key, value []byte)) error {
	page, err := b.page(id, func(uint64) bool { return true })
	if _, _, ok := boltNode(page, found); !ok && err == nil {
		b.blame(id)
		return b.damage
	}
	return err
}

// overruleSpare goes by the tree alone if one wrong id in the list of free pages explains their
// dispute, and the two agree on which leaves hold records.
func (b *boltFile) overruleSpare() error {
	if !b.disputed {
		return nil
	}
	tree, err := walkBolt(b.file, false)
	if err != nil {
		return err
	}
	unexplained := 0
	for id := tree.orphan(2); id != 0; id = tree.orphan(id + 1) {
		if !b.spare[id] {
			unexplained++
		}
	}
	// The first leaf is the one that the header names.
	if tree.damage == nil && unexplained == 1 && !slices.ContainsFunc(tree.leaves[1:], func(id uint64) bool { return b.spare[id] }) {
		*b = *tree
	}
	return nil
}

// adoptOrphans finds what one damaged branch has cut off. The pages that are neither free nor
// reached are those below it, and if all of them are sound, no record is lost.
func (b *boltFile) adoptOrphans() error {
	leaves := slices.DeleteFunc(slices.Clone(b.leaves), func(id uint64) bool { return id == 0 })
	gaps, orphans := len(b.leaves)-len(leaves), 0
	if b.spare == nil || gaps > 1 {
		return nil
	}
	disputed := b.disputed
	for id := b.orphan(2); id != 0; id = b.orphan(id + 1) {
		kind, _, err := b.node(id)
		if kind == 0 {
			return err
		}
		if orphans++; kind == boltLeaf {
			leaves = append(leaves, id)
		}
	}
	// A lone orphan may be the free page whose id was damaged, and hold old records.
	if orphans == 0 || orphans == 1 && (disputed || gaps == 0) {
		return nil
	}
	ordered, err := b.sort(leaves)
	if ordered || gaps > 0 { // or else the tree is whole, and the orphans are older
		b.leaves = leaves
	}
	return err
}

// sort puts leaves in the order of their keys, and reports whether they then lie apart.
func (b *boltFile) sort(leaves []uint64) (apart bool, err error) {
	first, last := make(map[uint64]string, len(leaves)), make(map[uint64]string, len(leaves))
	for _, id := range leaves {
		err := b.records(id, func(key, _ []byte) {
			last[id] = string(key)
			first[id] = cmp.Or(first[id], last[id])
		})
		if err != nil {
			return false, err
		}
	}
	slices.SortFunc(leaves, func(x, y uint64) int { return cmp.Compare(last[x], last[y]) })
	for i := 1; i < len(leaves); i++ {
		if before := last[leaves[i-1]]; before != "" && first[leaves[i]] <= before {
			return false, nil
		}
	}
	return true, nil
}
