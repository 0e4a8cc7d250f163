package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDurationFlagsReadDays(t *testing.T) {
	t.Parallel()
	replay, _, err := rootCommand().Find([]string{"dlq", "replay"})
	require.NoError(t, err)
	require.NoError(t, replay.ParseFlags([]string{"--wait", "1d"}))
	wait, err := replay.Flags().GetDuration("wait")
	require.NoError(t, err)
	assert.Equal(t, 24*time.Hour, wait)
	assert.ErrorContains(t, replay.ParseFlags([]string{"--wait", "30"}), "such as 500ms")
}
