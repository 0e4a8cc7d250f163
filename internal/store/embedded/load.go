package embedded

import (
	"context"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// findGenerations registers the generations on disk, with one seek for each, so a start is quick at any size.
func (s *embedded) findGenerations() ([]*generation, error) {
	iter, err := s.db.NewIter(&pebble.IterOptions{UpperBound: []byte{recordPrefix + 1}})
	if err != nil {
		return nil, err
	}
	defer iter.Close()

	var found []*generation
	for next := uint64(0); iter.SeekGE(generationKey(next)); {
		number, _, err := parseRecordKey(iter.Key())
		if err != nil {
			return nil, err
		}
		g, err := s.generations.found(number)
		if err != nil {
			return nil, err
		}
		found, next = append(found, g), number+1
	}
	return found, iter.Error()
}

// loadGenerations rebuilds the filters. Until it is through, claims read the database: slower, and as correct.
func (s *embedded) loadGenerations(ctx context.Context, found []*generation) {
	for _, g := range slices.Backward(found) {
		if err := s.loadGeneration(ctx, g); ctx.Err() != nil {
			return
		} else if err != nil {
			s.log.Error("cannot read part of the embedded store", "generation", g.number, "error", err)
		}
	}
}

func (s *embedded) loadGeneration(ctx context.Context, g *generation) error {
	bounds := pebble.IterOptions{LowerBound: generationKey(g.number), UpperBound: generationKey(g.number + 1)}
	iter, err := s.db.NewIter(&bounds)
	if err != nil {
		return err
	}
	defer iter.Close()

	chunk := make([]record, 0, 256)
	for iter.First(); iter.Valid(); iter.Next() {
		var r record
		if _, r.id, err = parseRecordKey(iter.Key()); err != nil {
			return err
		}
		if r.completed, _, err = parseRecordValue(iter.Value()); err != nil {
			return err
		}
		if chunk = append(chunk, r); len(chunk) == cap(chunk) {
			s.generations.add(g, chunk)
			chunk = chunk[:0]
			if ctx.Err() != nil {
				return ctx.Err()
			}
		}
	}
	if err := iter.Error(); err != nil {
		return err
	}
	s.generations.add(g, chunk)
	s.generations.loaded(g)
	return nil
}
