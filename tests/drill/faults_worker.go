package main

import (
	"context"
	"syscall"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"
)

const kills = 3

func killWorkers(s *stage) {
	for i := range kills {
		w := s.workers[i%len(s.workers)]
		s.rush()
		s.retire(w, w.Kill)
		w.Restart()
	}
}

// freezeWorker is a paused container or a long stall: the broker and the store give the worker up, and then it wakes.
func freezeWorker(s *stage) { s.freeze(func(sig syscall.Signal) { s.workers[0].Signal(sig) }) }

func (s *stage) freeze(signal func(syscall.Signal)) {
	s.rush()
	signal(syscall.SIGSTOP)
	s.pause(outage)
	signal(syscall.SIGCONT)
}

// rollWorkers deploys twice. On Redis the new replica starts first; the embedded store allows only one at a time.
func rollWorkers(s *stage) {
	for i := range 2 {
		old := s.workers[i%len(s.workers)]
		if s.store == redis {
			s.workers[i] = s.rig.Start()
			s.balance()
		}
		s.rush()
		s.retire(old, old.Stop)
		if s.store == embedded {
			old.Restart()
		}
	}
}

func killStore(s *stage) {
	s.rush()
	s.valkey.Kill()
	s.pause(outage)
	require.NoError(s.t, s.valkey.Start(context.Background()))
}

func freezeStore(s *stage) { s.freeze(s.valkey.Signal) }

func restartStore(s *stage) {
	s.rush()
	s.valkey.Stop()
	require.NoError(s.t, s.valkey.Start(context.Background()))
}

func fillStore(s *stage) {
	s.rush()
	s.askStore("CONFIG", "SET", "maxmemory", "1")
	s.pause(outage)
	s.askStore("CONFIG", "SET", "maxmemory", "0")
}

func (s *stage) askStore(command ...string) string {
	option := rueidis.MustParseURL(s.rig.Env["STORE_URL"])
	option.DisableCache = true
	client, err := rueidis.NewClient(option)
	require.NoError(s.t, err)
	defer client.Close()
	answer, err := client.Do(context.Background(), client.B().Arbitrary(command...).Build()).ToString()
	require.NoError(s.t, err)
	return answer
}
