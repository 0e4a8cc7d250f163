package embedded

import (
	"encoding/hex"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/store"
	"example.com/webhooks/tests/storetest"
)

// This pins what is stored. If it fails, a running deployment would forget its records: do not edit the values.

func TestEmbeddedFormat(t *testing.T) {
	t.Parallel()
	const (
		key    = "billing:evt_1"
		hashed = "1fb9f957067523fc41e8ab7d2af72467" // printf 'ns\0billing:evt_1' | sha256sum
		when   = "000003bb2cc3d800"                 // 2100-01-01
	)
	golden := [][2]string{
		{"64" + "0000000000000005" + hashed, when + "0123456789abcdef"},
		{"6e" + hashed, when + "6869"},
		{"76", "31"},
	}
	at, id := time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC), store.NewID("ns", key)
	written := [][2][]byte{
		{recordKey(5, id), recordValue(at, 0x0123456789abcdef)},
		{noteKey(id), noteValue(at, []byte("hi"))},
		{{versionPrefix}, []byte(formatVersion)},
	}

	disk := vfs.NewMem()
	s := openOn(t, disk, time.Hour)
	assert.Equal(t, map[string]string{"v": "1"}, contents(t, s))
	for i, pair := range written {
		got := [2]string{hex.EncodeToString(pair[0]), hex.EncodeToString(pair[1])}
		require.Equal(t, golden[i], got)
		require.NoError(t, s.db.Set(pair[0], pair[1], pebble.Sync))
	}
	require.NoError(t, s.Close())

	s = openOn(t, disk, time.Hour)
	assert.Equal(t, store.Claim{State: store.Done, Digest: 0x0123456789abcdef}, storetest.Claim(t, s, key))
	assert.Equal(t, []byte("hi"), storetest.Note(t, s, key))
}
