package redis

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/store"
	"example.com/webhooks/tests/storetest"
)

func TestExportCoversEveryShardAndOneNamespace(t *testing.T) {
	const records = 300
	t.Parallel()
	url := newCluster(t)[0].URL()
	storetest.Preload(t, open(t, url, "ns"), "k", records, 10)
	storetest.Preload(t, open(t, url, "ns2"), "other", 10, 10)

	config, digests := storetest.Config(t, "ns", time.Hour), map[store.ID]uint64{}
	require.NoError(t, Export(t.Context(), Server{URL: url}, config, func(e store.Entry) error {
		digests[e.ID] = e.Digest
		return nil
	}))
	require.Len(t, digests, records)
	for i := range records {
		assert.EqualValues(t, i, digests[store.NewID("ns", "k"+strconv.Itoa(i))])
	}
}
