package parse_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"example.com/webhooks/internal/parse"
)

func TestList(t *testing.T) {
	t.Parallel()
	assert.Equal(t, []string{"a", "b c", "d"}, parse.List(" a,, b c\r\nd ,\n"))
	assert.Equal(t, []string{"a,b", "c"}, parse.ListBy("a,b; c;", ";"))
	assert.Empty(t, parse.List(" , "))
}

func TestDuration(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]time.Duration{
		"7d": 168 * time.Hour, "1D12H": 36 * time.Hour, "1.5d": 36 * time.Hour, "2 weeks": 336 * time.Hour,
		" 1 hr 30 mins\r\n": 90 * time.Minute, "5 Seconds": 5 * time.Second, ".1s": 100 * time.Millisecond,
		"500ms": 500 * time.Millisecond, "0": 0, "-1d": -24 * time.Hour,
	} {
		got, err := parse.Duration(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{
		"", "-", "30", "d", "1mo", "1y", "1hs", "1.2.3s", "1 30s", "1h30", "10s 1m", "1m 1m", "1,5h", "106752d", "1e3s",
	} {
		_, err := parse.Duration(text)
		assert.ErrorContains(t, err, "is not a duration", text)
	}
}

func TestDurationReadsWhatGoPrints(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		want := time.Duration(rapid.Int64Range(-1<<62, 1<<62).Draw(t, "duration"))
		got, err := parse.Duration(want.String())
		require.NoError(t, err)
		require.InDelta(t, 0, int64(want-got), 1000)
		if want.Abs() < 1000*time.Hour {
			require.Equal(t, want, got)
		}
	})
}
