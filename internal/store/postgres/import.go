package postgres

import (
	"time"

	"example.com/webhooks/internal/store"
)

// Import keeps entries of another store. Where this one has the same id, the entry that expires later stays.
func (s *Store) Import(entries []store.Entry) error {
	var records, notes []*row
	for _, e := range entries {
		r := &row{id: e.ID, ttl: time.Until(e.Expires), digest: int64(e.Digest), value: e.Note}
		if e.Note == nil {
			records = append(records, r)
		} else {
			notes = append(notes, r)
		}
	}
	return s.exec(putRecords(records), putNotes(notes, false))
}
