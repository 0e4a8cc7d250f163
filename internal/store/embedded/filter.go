package embedded

import (
	"encoding/binary"
	"fmt"
	"math/bits"

	"github.com/edsrzf/mmap-go"
)

const (
	filterCapacity = 1 << 20 // ids; at 14 bits each, about 1 absent id in 500 then passes
	filterBlock    = 64      // bytes: one cache line holds all of an id's bits
	filterBlocks   = filterCapacity * 14 / 8 / filterBlock
)

// filter is a blocked Bloom filter. It tells that an id is absent, as nearly all are, without a read of the database.
// It lives outside the Go heap, where the collector's headroom would double what it costs.
type filter struct{ memory mmap.MMap }

func newFilter() (filter, error) {
	memory, err := mmap.MapRegion(nil, filterBlocks*filterBlock, mmap.COPY, mmap.ANON, 0)
	if err != nil {
		return filter{}, fmt.Errorf("allocate a filter: %w", err)
	}
	return filter{memory}, nil
}

// An id is already a hash: its first half picks the block, and each later byte one bit in an eighth of the block.
// Blocks are in the order of ids, as the database is, so loading a filter runs through memory once.
func (f filter) block(id id) *[filterBlock]byte {
	index, _ := bits.Mul64(binary.BigEndian.Uint64(id[:]), filterBlocks)
	return (*[filterBlock]byte)(f.memory[index*filterBlock:])
}

func (f filter) add(id id) {
	block := f.block(id)
	for i, b := range id[8:] {
		block[i*8+int(b>>3&7)] |= 1 << (b & 7)
	}
}

// mayHold has no early return: without a branch on memory, the cache misses of successive filters overlap.
func (f filter) mayHold(id id) bool {
	block, all := f.block(id), byte(1)
	for i, b := range id[8:] {
		all &= block[i*8+int(b>>3&7)] >> (b & 7)
	}
	return all == 1
}

func (f filter) free() { _ = f.memory.Unmap() } // It fails only for memory that was never mapped.
