package wait_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/webhooks/internal/wait"
)

func TestGatherEnds(t *testing.T) {
	t.Parallel()
	looks := 0
	wait.Gather(func() int { looks++; return 1 })
	assert.Equal(t, 2, looks, "a batch that does not grow gets one yield")

	looks = 0
	wait.Gather(func() int { looks++; return looks })
	assert.Equal(t, 40, looks, "one that never stops growing goes all the same")
}
