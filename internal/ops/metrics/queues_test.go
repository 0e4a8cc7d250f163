package metrics

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheOldestDeadLetterFollowsTheDepth(t *testing.T) {
	t.Parallel()
	var a arrivals
	for second, step := range []struct{ depth, oldest int }{{2, 0}, {2, 0}, {5, 0}, {4, 0}, {3, 2}, {4, 2}, {1, 5}} {
		a = a.update(step.depth, time.Unix(int64(second), 0))
		assert.EqualValues(t, step.oldest, a[0].at.Unix(), "at second %d", second)
	}
	assert.Empty(t, a.update(0, time.Now()))
}
