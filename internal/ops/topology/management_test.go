package topology

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheManagementURLIsReadAsPeopleCopyIt(t *testing.T) {
	t.Parallel()
	for _, typed := range []string{
		"https://u:p@host/mq", "https://u:p@host/mq/", " HTTPS://u:p@host/mq/api/\r\n", "https://u:p@host/mq/#/queues",
	} {
		base, err := Settings{ManagementURL: typed}.baseURL()
		require.NoError(t, err, typed)
		assert.Equal(t, "https://u:p@host/mq", base.String())
	}
}

func TestABadManagementURLIsNotQuoted(t *testing.T) {
	t.Parallel()
	assert.Empty(t, Settings{}.Problems())
	for _, typed := range []string{"u:secret@host", "amqp://u:secret@host", "https://secret", "https://u:1#secret@host"} {
		err := Settings{ManagementURL: typed}.Problems()["MANAGEMENT_URL"]
		require.Error(t, err, typed)
		assert.NotContains(t, err.Error(), "secret")
	}
}
