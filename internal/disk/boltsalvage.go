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
	if _, ok := boltNode(page, found); !ok && err == nil {
		b.blame(id)
		return b.damage
	}
	return err
}

// adoptOrphans closes the gap that one damaged branch leaves. The pages that are neither free nor
// reached are those below it, and if all of them are sound, no record is lost.
func (b *boltFile) adoptOrphans() error {
	gap := slices.Index(b.leaves, 0)
	if b.noSpare || gap < 0 || slices.Contains(b.leaves[gap+1:], 0) {
		return nil
	}
	var orphans []uint64
	for id := uint64(2); id < uint64(len(b.used)); id++ {
		if b.used[id] {
			continue
		}
		page, err := b.claim(id)
		if _, ok := boltNode(page, nil); !ok {
			return err
		}
		if boltKind(page) == boltLeaf {
			orphans = append(orphans, id)
		}
	}
	if len(orphans) == 0 {
		return nil
	}
	b.leaves = slices.Replace(b.leaves, gap, gap+1, orphans...)
	last := make(map[uint64]string, len(b.leaves))
	for _, id := range b.leaves {
		if err := b.records(id, func(key, _ []byte) { last[id] = string(key) }); err != nil {
			return err
		}
	}
	slices.SortFunc(b.leaves, func(x, y uint64) int { return cmp.Compare(last[x], last[y]) })
	return nil
}
