package embedded

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"example.com/webhooks/internal/store"
	"example.com/webhooks/internal/wait"
)

// findGenerations registers the generations on disk, with one seek for each, so a start is quick at any size.
func (s *embedded) findGenerations() ([]*generation, error) {
	iter, err := s.db.NewIter(&pebble.IterOptions{UpperBound: []byte{recordPrefix + 1}})
	if err != nil {
		return nil, err
	}
	defer iter.Close()

	s.generations.close() // forgets what a start that failed half-way found
	var found []*generation
	for next := uint64(0); iter.SeekGE(generationKey(next)); {
		number, _, err := parseRecordKey(iter.Key())
		if err != nil {
			return nil, err
		}
		g := &generation{number: number, oldest: time.Now(), loading: true}
		if err := s.generations.push(g); err != nil {
			return nil, err
		}
		found, next = append(found, g), number+1
	}
	return found, iter.Error()
}

// loadGenerations rebuilds the filters. Until it is through, claims read the database: slower, and as correct.
func (s *embedded) loadGenerations(ctx context.Context, found []*generation) {
	var backoff wait.Backoff
	for _, g := range slices.Backward(found) {
		for err := s.loadGeneration(ctx, g); err != nil; err = s.loadGeneration(ctx, g) {
			if ctx.Err() != nil {
				return
			}
			s.Report(store.OpLoad, err)
			_ = backoff.Sleep(ctx)
		}
	}
	s.loaded.Store(true)
}

func (s *embedded) loadGeneration(ctx context.Context, g *generation) error {
	bounds := pebble.IterOptions{LowerBound: generationKey(g.number), UpperBound: generationKey(g.number + 1)}
	iter, err := s.db.NewIter(&bounds)
	if err != nil {
		return err
	}
	defer iter.Close()

	for iter.First(); iter.Valid() && ctx.Err() == nil; iter.Next() {
		_, id, err := parseRecordKey(iter.Key())
		if err != nil {
			return err
		}
		completed, _, err := parseRecordValue(iter.Value())
		if err != nil {
			return err
		}
		s.generations.locked(func() { g.add(id, completed) })
	}
	if err := cmp.Or(iter.Error(), ctx.Err()); err != nil {
		return err
	}
	s.generations.locked(func() { g.loading = false })
	return nil
}
