package embedded

import (
	"slices"
	"sync"
	"time"
)

const (
	// A generation takes records for a quarter of the retention, so expired ones add at most a quarter to the disk.
	generationsPerRetention = 4
	// A generation also ends when its filter is full, until there are this many. Past that, filters are overfilled:
	// more reads reach the disk, and memory stays bounded.
	maxFullGenerations = 12
)

// generation is the records of one stretch of time, which share a key prefix and a filter. Random keys then churn only
// the newest stretch of the database, and expiry is one range deletion.
type generation struct {
	number         uint64
	filter         filter
	count          int
	oldest, newest time.Time
	loading        bool // it was found on disk, and the fields above do not cover all of its records yet
}

// generations is the index, in memory, of where a record may be.
type generations struct {
	retention time.Duration

	mu   sync.Mutex
	list []*generation // oldest first
	next uint64
}

// mayHold appends to numbers each generation that may hold id, newest first.
func (gs *generations) mayHold(numbers []uint64, id id) []uint64 {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	for _, g := range slices.Backward(gs.list) {
		if g.loading || g.filter.mayHold(id) {
			numbers = append(numbers, g.number)
		}
	}
	return numbers
}

// current returns the generation that takes new records, starting one when that is due.
func (gs *generations) current(now time.Time) (*generation, error) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	if len(gs.list) > 0 {
		g := gs.list[len(gs.list)-1]
		aged := now.Sub(g.oldest) > gs.retention/generationsPerRetention
		full := g.count >= filterCapacity && len(gs.list) < maxFullGenerations
		if g.loading || !aged && !full {
			return g, nil
		}
	}
	return gs.push(&generation{number: gs.next, oldest: now})
}

// found registers a generation that is on disk. Until loaded is called, it may hold any id and does not expire.
func (gs *generations) found(number uint64) (*generation, error) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	return gs.push(&generation{number: number, oldest: time.Now(), loading: true})
}

func (gs *generations) push(g *generation) (*generation, error) {
	var err error
	if g.filter, err = newFilter(); err != nil {
		return nil, err
	}
	gs.list, gs.next = append(gs.list, g), g.number+1
	return g, nil
}

func (gs *generations) loaded(g *generation) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	g.loading = false
}

// record says that an id succeeded.
type record struct {
	id        id
	completed time.Time
	digest    uint64
}

func (gs *generations) add(g *generation, records []record) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	g.count += len(records)
	for _, r := range records {
		g.filter.add(r.id)
		if r.completed.Before(g.oldest) {
			g.oldest = r.completed
		}
		if r.completed.After(g.newest) {
			g.newest = r.completed
		}
	}
}

// dropExpired forgets each generation whose newest record has expired, and returns their numbers.
func (gs *generations) dropExpired(now time.Time) []uint64 {
	return gs.drop(func(g *generation) bool { return !g.loading && now.Sub(g.newest) > gs.retention })
}

func (gs *generations) close() { gs.drop(func(*generation) bool { return true }) }

func (gs *generations) drop(unwanted func(*generation) bool) (numbers []uint64) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	gs.list = slices.DeleteFunc(gs.list, func(g *generation) bool {
		if !unwanted(g) {
			return false
		}
		g.filter.free()
		numbers = append(numbers, g.number)
		return true
	})
	return numbers
}
