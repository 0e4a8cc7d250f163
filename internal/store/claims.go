package store

import (
	"maps"
	"sync"
)

// Claims is the keys that this process holds, each with its lease's token if it has one.
type Claims struct {
	mu   sync.Mutex
	held map[string]string
}

// Take reports whether key was free.
func (c *Claims) Take(key string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, busy := c.held[key]; busy {
		return false
	}
	if c.held == nil {
		c.held = map[string]string{}
	}
	c.held[key] = ""
	return true
}

// SetToken gives a taken key its lease.
func (c *Claims) SetToken(key, token string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held[key] = token
}

// Drop frees key and returns the token it had.
func (c *Claims) Drop(key string) (token string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	token = c.held[key]
	delete(c.held, key)
	return token
}

// Leases returns the token of each key that has one.
func (c *Claims) Leases() map[string]string {
	c.mu.Lock()
	defer c.mu.Unlock()
	leases := maps.Clone(c.held)
	maps.DeleteFunc(leases, func(_, token string) bool { return token == "" })
	return leases
}
