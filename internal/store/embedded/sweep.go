package embedded

import (
	"bytes"
	"context"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

const (
	sweepInterval = time.Second
	notesPerSweep = 10_000 // bounds how long a sweep holds up commits
)

// Sweeps run on a full disk too, being what frees it. They need no fsync: what a crash brings back is swept again.

func (s *embedded) sweepRecords() error {
	for _, number := range s.generations.dropExpired(time.Now()) {
		if err := s.db.DeleteRange(generationKey(number), generationKey(number+1), pebble.NoSync); err != nil {
			return err
		}
		select {
		case <-s.dropped: // Reclaiming this one covers it.
		default:
		}
		s.dropped <- number
	}
	return nil
}

// reclaimLoop gives back the disk of removed generations. Pebble would wait for enough later writes to push it.
func (s *embedded) reclaimLoop(ctx context.Context) {
	for {
		select {
		case number := <-s.dropped:
			if err := s.db.Compact(ctx, generationKey(0), generationKey(number+1), false); err != nil && ctx.Err() == nil {
				s.log.Error("cannot compact the embedded store", "error", err)
			}
		case <-ctx.Done():
			return
		}
	}
}

// sweepNotes removes expired notes from the cursor on, and returns the cursor for the next sweep.
func (s *embedded) sweepNotes(cursor []byte) (next []byte, err error) {
	notes, err := s.db.NewIter(&pebble.IterOptions{LowerBound: []byte{notePrefix}, UpperBound: []byte{notePrefix + 1}})
	if err != nil {
		return nil, err
	}
	defer notes.Close()
	batch := s.db.NewBatch()
	defer batch.Close()

	now := time.Now()
	for seen, ok := 0, notes.SeekGE(cursor); ok; seen, ok = seen+1, notes.Next() {
		if seen == notesPerSweep {
			next = bytes.Clone(notes.Key())
			break
		}
		if expires, _, err := cutTime(notes.Value()); err == nil && now.After(expires) {
			_ = batch.Delete(notes.Key(), nil)
		}
	}
	if err := notes.Error(); err != nil {
		return nil, err
	}
	return next, batch.Commit(pebble.NoSync)
}
