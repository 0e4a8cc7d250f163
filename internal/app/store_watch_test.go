package app

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/store"
)

func TestEachStoreErrorIsCountedAndEachOperationLoggedOnce(t *testing.T) {
	t.Parallel()
	var logged bytes.Buffer
	registry := prometheus.NewRegistry()
	w := newWatchedStore(registry, slog.New(slog.NewTextHandler(&logged, nil)))
	w.Store = store.NewMemory()
	require.NoError(t, w.Complete(t.Context(), "k", 1))
	require.NoError(t, w.Close())

	for range 100 {
		_, claimErr := w.Claim(t.Context(), "k")
		_, noteErr := w.Note(t.Context(), "k")
		for _, err := range []error{claimErr, noteErr, w.Complete(t.Context(), "k", 1), w.SetNote(t.Context(), "k", nil, 0)} {
			require.ErrorIs(t, err, store.ErrClosed)
		}
	}

	families, err := registry.Gather()
	require.NoError(t, err)
	counts := map[string]float64{}
	for _, series := range families[0].GetMetric() {
		if n := series.GetCounter().GetValue(); n > 0 {
			counts[series.GetLabel()[0].GetValue()] = n
		}
	}
	assert.Equal(t, map[string]float64{"claim": 100, "complete": 100, "note": 200}, counts)
	for operation := range counts {
		assert.Equal(t, 1, strings.Count(logged.String(), "operation="+operation), operation)
	}
}
