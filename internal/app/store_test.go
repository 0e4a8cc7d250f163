package app

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStoreProblemsNameTheVariableAndNoPassword(t *testing.T) {
	t.Parallel()
	notPEM := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(notPEM, []byte("text"), 0o600))
	url := func(url string) func(*StoreSettings) { return func(s *StoreSettings) { s.URL = url } }
	for _, c := range []struct {
		change   func(*StoreSettings)
		variable string
	}{
		{url(""), ""},
		{url(" REDIS://:4711%23x@127.0.0.1/2\r\n"), ""},
		{url("rediss://user:4711@127.0.0.1:6380?addr=127.0.0.1:6381"), ""},
		{url("127.0.0.1:6379"), "STORE_URL"},
		{url("redis:4711"), "STORE_URL"},
		{url("http://:4711@127.0.0.1"), "STORE_URL"},
		{url("redis://:4711#x@127.0.0.1"), "STORE_URL"},
		{url("redis://:4711?x@127.0.0.1"), "STORE_URL"},
		{url("redis://:4711/x@127.0.0.1"), "STORE_URL"},
		{url("redis://:4711%zz@127.0.0.1"), "STORE_URL"},
		{func(s *StoreSettings) { s.DataDir = "" }, "DATA_DIR"},
		{func(s *StoreSettings) { s.Retention = 0 }, "STORE_RETENTION"},
		{func(s *StoreSettings) { s.Lease = -time.Second }, "STORE_LEASE"},
		{func(s *StoreSettings) { s.URL, s.CAFile = "redis://127.0.0.1", notPEM }, "STORE_CA_FILE"},
		{func(s *StoreSettings) { s.URL, s.CAFile = "rediss://127.0.0.1", notPEM }, "STORE_CA_FILE"},
		{func(s *StoreSettings) { s.URL, s.CAFile = "rediss://127.0.0.1", notPEM+".absent" }, "STORE_CA_FILE"},
	} {
		settings := StoreSettings{DataDir: "data", Retention: 2 * time.Second, Lease: time.Second}
		c.change(&settings)
		if c.variable == "" {
			assert.Empty(t, settings.Problems())
			continue
		}
		assert.Len(t, settings.Problems(), 1, "%+v", settings)
		err := settings.Problems()[c.variable]
		require.Error(t, err)
		assert.NotContains(t, err.Error(), ":4711")
	}
}
