// Package embedded is the store of a single process, in a Pebble database.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"example.com/webhooks/internal/store"
)

// embedded keeps records in a Pebble database. One process owns the directory, so claims need only memory.
type embedded struct {
	db          *database
	namespace   string
	retention   time.Duration
	log         *slog.Logger
	claims      store.Claims
	generations generations

	loaded         atomic.Bool
	readingThrough sync.Mutex

	fault atomic.Pointer[error] // why nothing can be written now

	mu      sync.Mutex
	pending *group        // the writes that wait for the next commit
	spare   []record      // an earlier group's buffer, for the next
	wake    chan struct{} // tells the writer that pending is set

	dropped chan uint64 // the last generation that a sweep removed

	stopped <-chan struct{}
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Open opens the store in dataDir, which it creates if need be and locks against other processes.
func Open(dataDir, namespace string, retention time.Duration, log *slog.Logger) (store.Store, error) {
	return open(vfs.Default, dataDir, namespace, retention, log)
}

func open(fs vfs.FS, dataDir, namespace string, retention time.Duration, log *slog.Logger) (store.Store, error) {
	db, err := openDatabase(fs, dataDir, log)
	if err != nil {
		return nil, fmt.Errorf("open the embedded store in DATA_DIR %s: %w", dataDir, err)
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &embedded{
		db:          db,
		namespace:   namespace,
		retention:   retention,
		log:         log,
		generations: generations{retention: retention},
		wake:        make(chan struct{}, 1),
		dropped:     make(chan uint64, 1),
		stopped:     ctx.Done(),
		stop:        stop,
	}
	found, err := s.findGenerations()
	if err != nil {
		return nil, errors.Join(fmt.Errorf("read the embedded store in %s: %w", dataDir, err), s.Close())
	}
	s.workers.Go(func() {
		s.loadGenerations(ctx, found)
		s.loaded.Store(true)
	})
	s.workers.Go(s.writeLoop)
	s.workers.Go(func() { s.reclaimLoop(ctx) })
	return s, nil
}

func (s *embedded) Claim(_ context.Context, key string) (store.Claim, error) {
	// An attempt whose success could not be recorded had better not start.
	if err := s.fault.Load(); err != nil {
		return store.Claim{}, *err
	}
	if !s.claims.Take(key) {
		return store.Claim{State: store.Busy}, nil
	}
	claim, err := s.lookUp(newID(s.namespace, key))
	if claim.State != store.Acquired {
		s.claims.Drop(key)
	}
	return claim, err
}

func (s *embedded) lookUp(id id) (store.Claim, error) {
	// Until the filters are loaded, each look-up reads every generation. Hundreds at once would starve the loader.
	if !s.loaded.Load() {
		s.readingThrough.Lock()
		defer s.readingThrough.Unlock()
	}
	var buf [maxFullGenerations]uint64
	for _, generation := range s.generations.mayHold(buf[:0], id) {
		value, err := s.db.get(recordKey(generation, id))
		if errors.Is(err, pebble.ErrNotFound) {
			continue
		} else if err != nil {
			return store.Claim{}, err
		}
		completed, digest, err := parseRecordValue(value)
		if err != nil {
			return store.Claim{}, err
		}
		if time.Since(completed) <= s.retention {
			return store.Claim{State: store.Done, Digest: digest}, nil
		}
	}
	return store.Claim{State: store.Acquired}, nil
}

func (s *embedded) Complete(ctx context.Context, key string, digest uint64) error {
	r := record{id: newID(s.namespace, key), completed: time.Now(), digest: digest}
	if err := s.write(ctx, func(g *group) { g.records = append(g.records, r) }); err != nil {
		return err
	}
	s.claims.Drop(key)
	return nil
}

func (s *embedded) Release(_ context.Context, key string) { s.claims.Drop(key) }

func (s *embedded) Note(_ context.Context, key string) ([]byte, error) {
	stored, err := s.db.get(noteKey(newID(s.namespace, key)))
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	expires, value, err := cutTime(stored)
	if err != nil || time.Now().After(expires) {
		return nil, err
	}
	return value, nil
}

func (s *embedded) SetNote(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	n := note{key: noteKey(newID(s.namespace, key))}
	if value != nil {
		n.value = noteValue(time.Now().Add(ttl), value)
	}
	return s.write(ctx, func(g *group) { g.notes = append(g.notes, n) })
}

func (s *embedded) Ping(context.Context) error {
	if err := s.fault.Load(); err != nil {
		return *err
	}
	return s.db.checkSpace()
}

func (s *embedded) Close() error {
	s.stop()
	s.workers.Wait()
	s.fault.Store(&store.ErrClosed)
	err := s.db.close()
	s.generations.close()
	return err
}
