package store

import (
	"slices"

	"github.com/weir-mesh/weir/internal/recent"
	"github.com/weir-mesh/weir/internal/wire"
)

// idState is the remembered ids, and where they are on disk.
type idState struct {
	*recent.IDs
	pages []*wire.IdPageState
	// unsaved counts the latest, which are only in the log.
	unsaved int
	// draft is the id of a page whose write has begun and not succeeded, or 0.
	draft uint64
}

func (ids *idState) add(e recent.Entry) {
	ids.Add(e)
	ids.unsaved++
}

// saveIDs returns the pages that the checkpoint in progress will have.
func (s *Store) saveIDs() []*wire.IdPageState {
	ids := &s.ids
	if ids.unsaved == 0 {
		return ids.pages
	}
	pages, count, n := slices.Clone(ids.pages), ids.unsaved, ids.unsaved
	// A short last page is written again with the new ids, so that pages stay few.
	if last := len(pages) - 1; last >= 0 && int64(pages[last].Count)*recent.EntryBytes < s.pageBytes()/4 {
		n, pages = n+int(pages[last].Count), pages[:last]
	}
	if ids.draft == 0 {
		ids.draft = s.newPageID()
	}
	content := &wire.Page{Id: ids.draft, Ids: ids.AppendLatest(nil, n)}
	pages = append(pages, &wire.IdPageState{Id: content.Id, Count: uint32(len(content.Ids) / recent.EntryBytes)})
	keep, total := len(pages), 0
	for ; keep > 0 && total < ids.Capacity(); keep-- {
		total += int(pages[keep-1].Count)
	}
	pages = pages[keep:]
	s.saving.steps = append(s.saving.steps, s.job(func(d Disk) error { return d.WritePage(content.Id, pack(content)) }, func() {
		for _, old := range ids.pages {
			if !slices.Contains(pages, old) {
				s.saving.covered = append(s.saving.covered, old.Id)
			}
		}
		ids.pages, ids.unsaved, ids.draft = pages, ids.unsaved-count, 0
	}))
	return pages
}

// unsaveLatestIDs has the last page written again, since it may hold ids that have been forgotten.
func (s *Store) unsaveLatestIDs() {
	if ids, last := &s.ids, len(s.ids.pages)-1; last >= 0 {
		s.discard(ids.pages[last].Id)
		ids.pages, ids.unsaved = ids.pages[:last], ids.unsaved+int(ids.pages[last].Count)
	}
}
