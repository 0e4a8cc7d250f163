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
	loading        bool // it was found on disk and has not been read yet, so it may hold any id and does not expire
}

func (g *generation) add(id id, completed time.Time) {
	g.filter.add(id)
	g.count++
	if completed.Before(g.oldest) {
		g.oldest = completed
	}
	if completed.After(g.newest) {
		g.newest = completed
	}
}

// generations is the index, in memory, of where a record may be.
type generations struct {
	retention time.Duration

	mu   sync.Mutex    // also guards the fields of each generation
	list []*generation // oldest first
	next uint64
}

func (gs *generations) locked(f func()) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	f()
}

// mayHold returns the number of each generation that may hold id, newest first.
func (gs *generations) mayHold(id id) (numbers []uint64) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	for _, g := range slices.Backward(gs.list) {
		if g.loading || g.filter.mayHold(id) {
			numbers = append(numbers, g.number)
		}
	}
	return numbers
}

// addToNewest adds id to the newest generation, starting one when that is due, and returns its number.
func (gs *generations) addToNewest(id id, completed time.Time) (uint64, error) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	if len(gs.list) == 0 || gs.hasEnded(gs.list[len(gs.list)-1], completed) {
		if err := gs.push(&generation{number: gs.next, oldest: completed}); err != nil {
			return 0, err
		}
	}
	g := gs.list[len(gs.list)-1]
	g.add(id, completed)
	return g.number, nil
}

func (gs *generations) hasEnded(g *generation, now time.Time) bool {
	aged := now.Sub(g.oldest) > gs.retention/generationsPerRetention
	full := g.count >= filterCapacity && len(gs.list) < maxFullGenerations
	return !g.loading && (aged || full)
}

// push makes g the newest generation. The caller holds mu, unless the store is still starting.
func (gs *generations) push(g *generation) (err error) {
	if g.filter, err = newFilter(); err == nil {
		gs.list, gs.next = append(gs.list, g), g.number+1
	}
	return err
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
