package settings_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/settings"
)

// loadSecrets reads text from a variable and from a file, which must agree.
func loadSecrets(t *testing.T, text string) ([]string, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "secrets")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	var loaded struct {
		Direct settings.SecretList `env:"DIRECT" secret:"true"`
		Filed  settings.SecretList `env:"FILED" secret:"true"`
	}
	loader := settings.NewLoader([]string{"WEBHOOKS_DIRECT=" + text, "WEBHOOKS_FILED_FILE=" + path})
	loader.Load("", &loaded)
	assert.Equal(t, loaded.Direct, loaded.Filed)
	return loaded.Direct, loader.Err()
}

func TestSecretListKeepsEachSecretWhole(t *testing.T) {
	t.Parallel()
	for text, want := range map[string][]string{
		"v1,whsec_bmV3ZXI=":                     {"v1,whsec_bmV3ZXI="},
		"v1,whsec_bmV3ZXI=, v1,whsec_b2xkZXI":   {"v1,whsec_bmV3ZXI=", "v1,whsec_b2xkZXI"},
		"ends-in-xv1,whsec_b2xkZXI":             {"ends-in-xv1", "whsec_b2xkZXI"},
		`q7\,with a comma,back\slash`:           {"q7,with a comma", `back\slash`},
		"\uFEFF new one ,\r\nold\r\n\r\nolder,": {"new one", "old", "older"},
	} {
		secrets, err := loadSecrets(t, text)
		require.NoError(t, err, text)
		assert.Equal(t, want, secrets)
	}
	assert.Equal(t, "sent ***", settings.Scrub("sent q7,with a comma"))
}

func TestSecretListRefusesWhatMayBeAFragment(t *testing.T) {
	t.Parallel()
	for text, entry := range map[string]string{
		"q7,private-remainder":             "entry 1",
		"v1a,whpk_private":                 "entry 1",
		"private-first\nprivate-start,q7!": "entry 3",
	} {
		secrets, err := loadSecrets(t, text)
		require.ErrorContains(t, err, entry)
		assert.ErrorContains(t, err, `\,`)
		assert.NotRegexp(t, "private|q7", err.Error())
		assert.Empty(t, secrets)
	}
}
