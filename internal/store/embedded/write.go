package embedded

import (
	"context"
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"example.com/webhooks/internal/store"
)

// group is the writes that share one commit, and so one fsync.
type group struct {
	records []record
	notes   []note
	done    chan struct{}
	err     error
}

// note is a change to a note, encoded. A nil value removes it.
type note struct{ key, value []byte }

// write adds to the next commit and waits until that is on disk. No timer is involved: a lone write is committed at
// once, and those that arrive meanwhile form the next group.
func (s *embedded) write(ctx context.Context, add func(*group)) error {
	s.mu.Lock()
	if s.pending == nil {
		s.pending = &group{records: s.spare, done: make(chan struct{})}
		s.wake <- struct{}{} // Never blocks: the writer takes each signal before it clears pending.
	}
	g := s.pending
	add(g)
	s.mu.Unlock()

	select {
	case <-g.done:
		return g.err
	case <-s.stopped:
		return store.ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

// writeLoop is the only writer, so a sweep cannot remove what was written after it looked.
func (s *embedded) writeLoop() {
	sweeps := time.NewTicker(min(sweepInterval, s.retention/generationsPerRetention))
	defer sweeps.Stop()
	var noteCursor []byte
	var committed []record
	for {
		select {
		case <-s.wake:
			s.mu.Lock()
			g := s.pending
			s.pending, s.spare = nil, committed[:0]
			s.mu.Unlock()
			g.err, committed = s.commit(g), g.records
			close(g.done)
		case <-sweeps.C:
			_ = s.checkSpace() // Keeps fault current while nothing is written.
			var err error
			noteCursor, err = s.sweepNotes(noteCursor)
			if err = errors.Join(err, s.sweepRecords()); err != nil {
				s.log.Error("cannot remove expired records from the embedded store", "error", err)
			}
		case <-s.stopped:
			return
		}
	}
}

func (s *embedded) checkSpace() error {
	if err := s.db.checkSpace(); err != nil {
		s.fault.Store(&err)
		return err
	}
	s.fault.Store(nil)
	return nil
}

func (s *embedded) commit(g *group) error {
	if err := s.checkSpace(); err != nil {
		return err
	}
	// A batch's Set and Delete fail only if it is indexed, which this one is not.
	batch := s.db.NewBatch()
	defer batch.Close()
	if len(g.records) > 0 {
		generation, err := s.generations.current(time.Now())
		if err != nil {
			return err
		}
		s.generations.add(generation, g.records)
		for _, r := range g.records {
			_ = batch.Set(recordKey(generation.number, r.id), recordValue(r.completed, r.digest), nil)
		}
	}
	for _, n := range g.notes {
		if n.value == nil {
			_ = batch.Delete(n.key, nil)
		} else {
			_ = batch.Set(n.key, n.value, nil)
		}
	}
	return batch.Commit(pebble.Sync)
}
