package store

import (
	"bytes"
	"context"
	"sync"
	"time"
)

// NewMemory returns a store for tests, which keeps its records in maps until it is closed.
func NewMemory() Store { return &memory{keys: map[string]Claim{}, notes: map[string]memoryNote{}} }

type memory struct {
	mu     sync.Mutex
	keys   map[string]Claim // the answer to the next Claim: Busy or Done
	notes  map[string]memoryNote
	closed bool
}

type memoryNote struct {
	value   []byte
	expires time.Time
}

// locked runs f under the lock, unless the store is closed.
func (m *memory) locked(f func()) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return ErrClosed
	}
	f()
	return nil
}

func (m *memory) Claim(_ context.Context, key string) (claim Claim, err error) {
	err = m.locked(func() {
		var known bool
		if claim, known = m.keys[key]; !known {
			claim, m.keys[key] = Claim{State: Acquired}, Claim{State: Busy}
		}
	})
	return claim, err
}

func (m *memory) Complete(_ context.Context, key string, digest uint64) error {
	return m.locked(func() { m.keys[key] = Claim{State: Done, Digest: digest} })
}

func (m *memory) Release(_ context.Context, key string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.keys[key].State == Busy {
		delete(m.keys, key)
	}
}

func (m *memory) Note(_ context.Context, key string) (value []byte, err error) {
	err = m.locked(func() {
		if note := m.notes[key]; time.Now().Before(note.expires) {
			value = bytes.Clone(note.value)
		}
	})
	return value, err
}

func (m *memory) SetNote(_ context.Context, key string, value []byte, ttl time.Duration) error {
	return m.locked(func() { m.notes[key] = memoryNote{bytes.Clone(value), time.Now().Add(ttl)} })
}

func (m *memory) Ping(context.Context) error { return m.locked(func() {}) }

func (m *memory) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	return nil
}
