package main

import "syscall"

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

// rollWorkers deploys twice. The new replica starts first, but for the embedded store, which allows one at a time.
func rollWorkers(s *stage) {
	for i := range 2 {
		old := s.workers[i%len(s.workers)]
		if s.store != embedded {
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
