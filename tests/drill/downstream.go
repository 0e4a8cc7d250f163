package main

import (
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"example.com/webhooks/tests/harness"
)

// workTime is how long the downstream takes. A caller that hangs up sooner has delivered nothing.
const workTime = 20 * time.Millisecond

// manner is how the downstream treats a call that it would otherwise answer 200. It reports whether the event took
// effect, which the ledger must hear of before the worker does, and so returns the rest of its answer for later.
type manner func(w http.ResponseWriter, call harness.Call) (delivered bool, rest func())

func eventOf(call harness.Call) (e event) {
	_ = json.Unmarshal(call.Body, &e) // the ledger objects to what it does not know
	return e
}

func (s *stage) answer(w http.ResponseWriter, call harness.Call) {
	e := eventOf(call)
	attempt, _ := strconv.Atoi(call.Header.Get("webhook-attempt"))
	s.ledger.called(e, call.Key(), attempt)

	s.gate.RLock()
	s.gate.RUnlock() //nolint:staticcheck // it only waits for the gate to open
	switch {
	case !call.Linger(workTime):
	case e.Kind == poison:
		w.WriteHeader(http.StatusBadRequest)
	case e.Kind == flaky && attempt == 1:
		w.WriteHeader(http.StatusInternalServerError)
	default:
		delivered, rest := (*s.manner.Load())(w, call)
		if delivered {
			s.ledger.succeeded(e)
		}
		rest()
	}
}

func promptly(http.ResponseWriter, harness.Call) (bool, func()) { return true, func() {} }

func hanging(_ http.ResponseWriter, call harness.Call) (bool, func()) {
	return false, func() { <-call.Gone }
}

func resetting(w http.ResponseWriter, _ harness.Call) (bool, func()) {
	return false, func() {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_ = conn.(interface{ SetLinger(int) error }).SetLinger(0)
			_ = conn.Close()
		}
	}
}

// dripping answers 200, and then sends a body too slowly to end it in time, which is no success.
func dripping(w http.ResponseWriter, call harness.Call) (bool, func()) {
	return false, func() {
		for call.Linger(100 * time.Millisecond) {
			_, _ = w.Write([]byte("."))
			_ = http.NewResponseController(w).Flush()
		}
	}
}

// endlessly answers 200 with a body that never ends, which is a success once the worker has read enough.
func endlessly(w http.ResponseWriter, _ harness.Call) (bool, func()) {
	return true, func() {
		for chunk := make([]byte, 32<<10); ; {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
	}
}
