package store

import (
	"crypto/sha256"
	"time"
)

// ID stands for a key in the embedded store and in Postgres, and must never change. Producers choose keys, so the hash
// is one for which they cannot craft a collision.
type ID [16]byte

// NewID returns the ID of a key.
func NewID(namespace, key string) ID {
	var buf [256]byte
	sum := sha256.Sum256(append(append(append(buf[:0], namespace...), 0), key...))
	return ID(sum[:])
}

// Entry is a record or a note on its way from one store to another.
type Entry struct {
	ID      ID
	Expires time.Time
	Digest  uint64
	Note    []byte // nil for a record
}
