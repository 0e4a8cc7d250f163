package standardwebhooks_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	reference "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/standardwebhooks"
)

const encoded = "b2xkZXIgc2lnbmluZyBzZWNyZXQgZm9yIHRlc3Q="

func TestSignatureMatchesTheReferenceLibrary(t *testing.T) {
	t.Parallel()
	theirs, err := reference.NewWebhook("whsec_" + encoded)
	require.NoError(t, err)

	for _, secret := range []string{
		"whsec_" + encoded, encoded, "v1,whsec_" + encoded, " whsec_" + strings.TrimRight(encoded, "=") + "\r\n",
	} {
		key, err := standardwebhooks.ParseKey(secret)
		require.NoError(t, err)
		var signers sync.WaitGroup
		for i := range 50 {
			signers.Go(func() {
				id, body := fmt.Sprint("msg_", i), []byte(strings.Repeat("\xff.", i*i))
				want, err := theirs.Sign(id, time.Unix(int64(i), 0), body)
				assert.NoError(t, err)
				assert.Equal(t, want, string(key.AppendSignature(nil, id, strconv.Itoa(i), body)))
			})
		}
		signers.Wait()
	}
}

func TestBadSecretIsRefusedUnquoted(t *testing.T) {
	t.Parallel()
	for _, secret := range []string{"", "whsec_", "whsec_==", "whsec_private!", "private words", "v1", "whsec_AAAA"} {
		_, err := standardwebhooks.ParseKey(secret)
		require.Error(t, err, secret)
		assert.NotContains(t, err.Error(), "private")
	}
}
