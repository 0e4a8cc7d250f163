package settings_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/webhooks/internal/settings"
)

func TestSize(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"1048576": "1MiB", "1.5 mib": "1536KiB", "25MB": "25000000B", "2Gi": "2GiB",
	} {
		var size settings.Size
		assert.NoError(t, size.UnmarshalText([]byte(text)))
		assert.Equal(t, want, size.String())
	}
	for _, text := range []string{"", "0", "-1", "MiB", "1bk", "NaN", "1e30"} {
		assert.Error(t, new(settings.Size).UnmarshalText([]byte(text)), text)
	}
}
