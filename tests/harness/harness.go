// Package harness drives the real binary from outside, for the end-to-end tests, the drill, the bench and the demo.
//
//	rig := harness.New(t)
//	rig.Route("billing", harness.Env{"RETRY": "100ms"})
//	rig.Downstream.Answer(500, 200)
//	rig.Start()
//	rig.Publish("invoice.paid", harness.Event("evt_1", `{}`))
//	calls := rig.Downstream.WaitCalls(2)
//
// Whatever goes wrong fails the test, and whatever is started ends with it. A program gets its [T] from [Script].
package harness

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Patience is how long any wait lasts. It is generous: a slow machine must not fail a test.
const Patience = 90 * time.Second

// T is the part of [testing.TB] that the harness needs. It satisfies testify's interfaces too.
type T interface {
	Helper()
	Cleanup(f func())
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	FailNow()
	Failed() bool
}

// Eventually waits until done returns true. What completes the sentence "timed out waiting for".
func Eventually(t T, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 2 * time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Errorf("timed out waiting for %s", what)
			t.FailNow()
		}
		time.Sleep(pause)
	}
}

// Script runs fn as go test runs a test, cleanups included, and reports whether it passed.
func Script(fn func(t T)) (passed bool) {
	var s script
	s.run(func() { fn(&s) })
	for _, cleanup := range slices.Backward(s.cleanups) {
		s.run(cleanup)
	}
	return !s.Failed()
}

type script struct {
	failed   atomic.Bool
	mu       sync.Mutex
	cleanups []func()
}

// run gives fn a goroutine that FailNow may end.
func (*script) run(fn func()) {
	var wg sync.WaitGroup
	wg.Go(fn)
	wg.Wait()
}

func (*script) Helper() {}

func (s *script) Cleanup(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, f)
}

func (*script) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (s *script) Errorf(format string, args ...any) {
	s.failed.Store(true)
	s.Logf(format, args...)
}

func (s *script) FailNow() {
	s.failed.Store(true)
	runtime.Goexit()
}

func (s *script) Failed() bool { return s.failed.Load() }
