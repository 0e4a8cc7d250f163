package main

import (
	"context"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/testenv"
)

// deleteEmpty deletes queues under running workers. What a queue holds goes with it, and no worker can help that, so
// the load pauses until they are empty. It resumes at once, and meets the gap.
func deleteEmpty(queues ...string) func(*stage) {
	return func(s *stage) {
		s.drain()
		for _, queue := range queues {
			s.rig.Broker.DeleteQueue(s.rig.Name(queue))
		}
		s.startLoad()
		s.pause(2 * time.Second)
	}
}

// deleteExchanges needs no pause, since an exchange holds nothing. Each suffix follows the namespace.
func deleteExchanges(suffixes ...string) func(*stage) {
	return func(s *stage) {
		s.rush()
		for _, suffix := range suffixes {
			s.rig.Broker.Do(func(ch *amqp.Channel) error { return ch.ExchangeDelete(s.rig.Namespace+suffix, false, false) })
		}
		s.pause(2 * time.Second)
	}
}

// hurryDeadLetters shortens the three minutes after which the broker tries again to move an expired event that had
// nowhere to go.
func hurryDeadLetters(s *stage) {
	s.ctl("eval", "application:set_env(rabbit, dead_letter_worker_publisher_confirm_timeout, 5000).")
}

func alarm(command, tripping, normal string) func(*stage) {
	return func(s *stage) {
		s.ctl(command, tripping)
		defer s.ctl(command, normal)
		s.workers[0].WaitMetric(1, "webhooks_broker_blocked")
		s.pause(outage)
	}
}

func killBroker(s *stage)    { s.bounce(s.nodes[0], s.nodes[0].Kill) }
func restartBroker(s *stage) { s.bounce(s.nodes[0], s.nodes[0].Stop) }

func killLeader(s *stage) {
	leader := s.nodes[s.leader()]
	s.bounce(leader, leader.Kill)
}

func killFollower(s *stage) {
	follower := s.nodes[(s.leader()+1)%len(s.nodes)]
	s.bounce(follower, follower.Kill)
}

// bounce ends a node and starts it again. A cluster must recover before that, on the nodes that are left.
func (s *stage) bounce(node *testenv.Rabbit, end func()) {
	require.NoError(s.t, node.SaveQueues())
	s.rush()
	end()
	if len(s.nodes) > 1 {
		s.pause(time.Second)
		s.awaitRecovery()
	}
	// A booting broker may expire a retry before it can route it, and then tries again three minutes later.
	s.patience += 3 * time.Minute
	require.NoError(s.t, node.Start(context.Background()))
	s.awaitRecovery()
}

// leader returns the index of the node that leads the plain route's work queue.
func (s *stage) leader() int {
	for line := range strings.Lines(s.ctl("list_queues", "name", "leader")) {
		if fields := strings.Fields(line); len(fields) == 2 && fields[0] == s.rig.Name(plain) {
			return slices.IndexFunc(s.nodes, func(node *testenv.Rabbit) bool { return node.Name() == fields[1] })
		}
	}
	require.FailNow(s.t, "the work queue has no leader")
	return 0
}

func (s *stage) ctl(args ...string) string {
	out, err := s.nodes[0].Ctl(args...)
	require.NoError(s.t, err)
	return out
}
