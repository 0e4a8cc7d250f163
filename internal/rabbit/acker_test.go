package rabbit

import (
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// The model is the broker: it closes the channel for an ack of a tag that is not outstanding.
func TestCumulativeAcksCoverExactlyTheFinishedTags(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var l ledger
		var last uint64
		var kept int
		var running []*unacked
		outstanding := map[uint64]bool{} // to whether it has finished
		take := func(spare int) {
			upTo, singles := l.take(spare)
			require.True(t, upTo == 0 || outstanding[upTo], "the cumulative ack names %d", upTo)
			for tag, finished := range outstanding {
				if tag <= upTo {
					require.True(t, finished, "%d is acked before it has finished", tag)
					delete(outstanding, tag)
				}
			}
			for _, tag := range singles {
				require.True(t, outstanding[tag], "a single ack names %d", tag)
				delete(outstanding, tag)
			}
		}
		settle := func(t *rapid.T, to state) uint64 {
			if len(running) == 0 {
				t.Skip("nothing is running")
			}
			i := rapid.IntRange(0, len(running)-1).Draw(t, "index")
			h := running[i]
			h.state, running = to, slices.Delete(running, i, i+1)
			return h.original.DeliveryTag
		}
		t.Repeat(map[string]func(*rapid.T){
			"deliver": func(*rapid.T) {
				last++
				h := &unacked{original: amqp.Delivery{DeliveryTag: last}}
				l, running, outstanding[last] = append(l, h), append(running, h), false
			},
			"finish":  func(t *rapid.T) { outstanding[settle(t, finished)] = true },
			"nack":    func(t *rapid.T) { settle(t, nacked); kept++ },
			"requeue": func(t *rapid.T) { delete(outstanding, settle(t, requeued)) },
			"take":    func(t *rapid.T) { take(rapid.IntRange(0, 3).Draw(t, "spare")) },
		})

		for range patientSweeps + 1 {
			take(100)
		}
		require.Len(t, outstanding, len(running)+kept, "a slow event holds back no other for long")
	})
}
