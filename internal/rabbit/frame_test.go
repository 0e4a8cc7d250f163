package rabbit

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func headerFrame(table []byte) []byte {
	frame := append(make([]byte, frameStart+12), 0x20, 0) // only the headers property is present
	frame = append(appendLong(frame, table), 0xce)
	binary.BigEndian.PutUint32(frame[3:], uint32(len(frame)-frameOverhead))
	return frame
}

func field(name string, kind byte, value []byte) []byte {
	return appendLong(append(append([]byte{byte(len(name))}, name...), kind), value)
}

func TestOnlyTheHeadersAtFaultAreCut(t *testing.T) {
	t.Parallel()
	good := field("good", 'S', []byte("kept"))
	var deep []byte
	for range MaxTableDepth + 1 {
		deep = field("bad", 'F', deep)
	}
	assert.Equal(t, headerFrame(good), repairHeaderFrame(headerFrame(good), defaultFrameMax))

	for _, bad := range [][]byte{
		deep,
		field("bad", 'A', []byte(strings.Repeat("V", maxTableElements+1))),
		field("bad", 'S', make([]byte, defaultFrameMax)),
	} {
		want := headerFrame(slices.Concat(field("webhooks-cut", 'S', []byte("bad")), good))
		assert.Equal(t, want, repairHeaderFrame(headerFrame(slices.Concat(bad, good)), defaultFrameMax))
	}
}

func FuzzRepairHeaderFrame(f *testing.F) {
	f.Add(field("a", 'F', field("b", 'A', []byte("Vt\x01L12345678"))))
	f.Add([]byte("\x01a?"))
	f.Fuzz(func(t *testing.T, table []byte) {
		const frameMax = 4096
		frame := repairHeaderFrame(headerFrame(table), frameMax)
		_, table, _, ok := splitAtTable(frame)
		require.True(t, ok)
		assert.True(t, readable(table, true, 0))
		assert.LessOrEqual(t, len(frame), frameMax)
	})
}
