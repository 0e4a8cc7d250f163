package embedded

import (
	"cmp"

	"github.com/cockroachdb/pebble/v2"

	"example.com/webhooks/internal/wait"
)

// group is the writes that share one commit. Pebble would share the fsync of separate commits too, but with the check
// for free space they take twice the CPU.
type group struct {
	batch *pebble.Batch
	done  chan struct{}
	err   error
}

// write adds to the next commit and waits until that is on disk. No timer is involved: a lone write is committed at
// once, and those that arrive meanwhile form the next group, which the first of them commits.
func (s *embedded) write(add func(*pebble.Batch) error) error {
	return s.use(func() error {
		s.nextMu.Lock()
		first := s.next == nil
		if first {
			s.next = &group{batch: s.db.NewBatch(), done: make(chan struct{})}
		}
		g := s.next
		err := add(g.batch)
		s.nextMu.Unlock()

		if first {
			s.commit(g)
		}
		<-g.done
		return cmp.Or(err, g.err)
	})
}

func (s *embedded) commit(g *group) {
	defer close(g.done)
	defer g.batch.Close()
	s.commitMu.Lock()
	defer s.commitMu.Unlock()

	// Larger groups share more of the fsync. A paired benchmark drains 14% faster with this.
	wait.Gather(func() int {
		s.nextMu.Lock()
		defer s.nextMu.Unlock()
		return int(g.batch.Count())
	})
	s.nextMu.Lock()
	s.next = nil
	s.nextMu.Unlock()
	if g.err = s.checkSpace(); g.err == nil {
		g.err = g.batch.Commit(pebble.Sync)
	}
}
