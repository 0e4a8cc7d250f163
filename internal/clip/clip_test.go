package clip_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"example.com/webhooks/internal/clip"
)

func TestTextIsShortAndValid(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"a", "é", "😀", "\xff"})).Draw(t, "text"), "")
		limit := rapid.IntRange(len("…"), 20).Draw(t, "limit")
		clipped := clip.Text(text, limit)
		require.True(t, utf8.ValidString(clipped) && len(clipped) <= limit, clipped)
		if utf8.ValidString(text) && len(text) <= limit {
			require.Equal(t, text, clipped)
		}
	})
}
