package store_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/store"
	"example.com/webhooks/tests/storetest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	storetest.Conform(t, func(*testing.T) store.Store { return store.NewMemory() })
}

// Every handler's test imports this package, and should not wait for an engine to compile.
func TestNoEngineIsImported(t *testing.T) {
	t.Parallel()
	packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	assert.NotRegexp(t, "pebble|rueidis", string(packages))
}
