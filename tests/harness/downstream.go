package harness

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"
)

// Call is one request that the downstream received.
type Call struct {
	Method string
	Path   string
	Header http.Header
	Body   []byte
	At     time.Time
	Nth    int // 1 for the first call with its path and Idempotency-Key, 2 for the next, and so on

	// Gone is closed when the caller hangs up or the test ends. A handler that stalls must return then.
	Gone <-chan struct{}
}

// Key returns the call's Idempotency-Key.
func (c Call) Key() string { return c.Header.Get("Idempotency-Key") }

// Linger makes the call take d. It reports whether the caller stayed that long.
func (c Call) Linger(d time.Duration) bool {
	select {
	case <-c.Gone:
		return false
	case <-time.After(d):
		return true
	}
}

// Downstream is an HTTP server that records every call. It answers 200 until it is told otherwise.
type Downstream struct {
	*httptest.Server

	t       T
	mu      sync.Mutex
	calls   []Call
	seen    map[[2]string]int
	handler func(http.ResponseWriter, Call)
}

// NewDownstream starts a downstream that lasts until the test ends.
func NewDownstream(t T) *Downstream {
	d := &Downstream{t: t, seen: map[[2]string]int{}}
	d.Answer(http.StatusOK)
	d.Server = httptest.NewServer(http.HandlerFunc(d.serve))
	t.Cleanup(func() {
		d.CloseClientConnections()
		d.Close()
	})
	return d
}

// Handle sets how calls are answered from now on.
func (d *Downstream) Handle(handler func(http.ResponseWriter, Call)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.handler = handler
}

// Answer gives each event's first call the first status, its second call the second, and so on. The last one repeats.
func (d *Downstream) Answer(statuses ...int) {
	d.Handle(func(w http.ResponseWriter, c Call) { w.WriteHeader(statuses[min(c.Nth, len(statuses))-1]) })
}

// Calls returns the calls so far, in order of arrival. Some may not have been answered yet.
func (d *Downstream) Calls() []Call {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clip(d.calls)
}

// CallsTo returns the calls so far from the route that [Rig.Route] gave this name.
func (d *Downstream) CallsTo(route string) []Call {
	return slices.DeleteFunc(slices.Clone(d.Calls()), func(c Call) bool { return c.Path != "/"+route })
}

// WaitCalls waits until at least n calls have arrived, and returns all of them.
func (d *Downstream) WaitCalls(n int) []Call {
	d.t.Helper()
	Eventually(d.t, fmt.Sprintf("%d calls", n), func() bool { return len(d.Calls()) >= n })
	return d.Calls()
}

func (d *Downstream) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler) // The caller died in mid-request, which is no call.
	}
	call := Call{
		Method: r.Method, Path: r.URL.Path, Header: r.Header, Body: body, At: time.Now(), Gone: r.Context().Done(),
	}
	event := [2]string{call.Path, call.Key()}

	d.mu.Lock()
	d.seen[event]++
	call.Nth = d.seen[event]
	d.calls = append(d.calls, call)
	handler := d.handler
	d.mu.Unlock()

	handler(w, call)
}
