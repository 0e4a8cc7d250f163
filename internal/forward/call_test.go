package forward

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const chunkedOK = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"

func withHeaderOf(size int) string {
	return "HTTP/1.1 200 OK\r\nX-Large: " + strings.Repeat("x", size) + "\r\nContent-Length: 2\r\n\r\nok"
}

func withBodyOf(status, size int) string {
	return fmt.Sprintf("HTTP/1.1 %d \r\nContent-Length: %d\r\n\r\n%s", status, size, strings.Repeat("x", size))
}

func TestConnectionIsReusedOnlyAfterACleanAnswer(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		answer, fate string
		connections  int32
	}{
		"empty":           {emptyOK, "done", 1},
		"no content":      {"HTTP/1.1 204 No Content\r\n\r\n", "done", 1},
		"not modified":    {"HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n", "retry", 1},
		"interim":         {"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: <a>\r\n\r\n" + emptyOK, "done", 1},
		"chunked":         {chunkedOK + "2;x=y\r\nok\r\n0\r\n\r\n", "done", 1},
		"trailer":         {chunkedOK + "2\r\nok\r\n0\r\nX-Sum: 1\r\n\r\n", "done", 1},
		"chunked failure": {strings.Replace(chunkedOK, "200", "500", 1) + "2\r\nno\r\n0\r\n\r\n", "retry", 1},
		"long failure":    {withBodyOf(422, 5000), "poison", 1},
		"large headers":   {withHeaderOf(200_000), "done", 1},
		"at the cap":      {withBodyOf(200, maxAnswerBody), "done", 1},
		"over the cap":    {withBodyOf(200, maxAnswerBody+1), "done", 3},
		"close":           {"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", "done", 3},
		"HTTP/1.0":        {"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n", "done", 3},
		"length twice":    {"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nContent-Length: 0\r\n\r\n", "done", 1},
		"bare line feeds": {"HTTP/1.1 200\nContent-Length: 0\n\n", "done", 1},
		"folded header":   {"HTTP/1.1 200 OK\r\nX-A: b\r\n c\r\nContent-Length: 0\r\n\r\n", "done", 1},
		"false gzip":      {"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 2\r\n\r\nok", "done", 1},
		"misdirected":     {withBodyOf(421, 0), "retry", 3},
		"huge headers":    {withHeaderOf(300_000), "retry", 3},
		"upgrade":         {"HTTP/1.1 101 Switching\r\n\r\n", "retry", 3},
		"status 000":      {withBodyOf(200, 0)[:9] + "000 \r\nContent-Length: 0\r\n\r\n", "retry", 3},
		"broken chunk":    {chunkedOK + "private\r\n", "retry", 3},
		"broken header":   {"HTTP/1.1 200 OK\r\nContent-Length: private\r\n\r\n", "retry", 3},
		"not HTTP":        {"-ERR private protocol\r\n", "retry", 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e, accepted := openRaw(t, always(tc.answer))
			for range 3 {
				err := ping(t, e)
				require.Equal(t, tc.fate, fate(err), err)
				require.NotErrorIs(t, err, context.DeadlineExceeded)
				require.NotContains(t, fmt.Sprint(err), "private")
			}
			assert.Equal(t, tc.connections, accepted.Load())
		})
	}
}

func TestAnswerThenHangUp(t *testing.T) {
	t.Parallel()
	for answer, want := range map[string]string{
		"HTTP/1.1 200 OK\r\n\r\nuntil close": "done",
		"":                                   "unanswered",
		"HTTP/1.1 200 OK\r\nContent-":        "retry",
		withBodyOf(200, 50)[:60]:             "retry",
		chunkedOK + "2\r\nok\r\n":            "retry",
		withBodyOf(400, 50)[:60]:             "poison",
	} {
		e, accepted := openRaw(t, func(p peer) { p.request(); p.say(answer) })
		assert.Equal(t, want, fate(ping(t, e)), answer)
		assert.EqualValues(t, 1, accepted.Load(), "only a reused connection earns a resend")
	}
}

func TestEndlessBodyIsDoneAtTheCap(t *testing.T) {
	t.Parallel()
	for _, head := range []string{
		chunkedOK, "HTTP/1.1 200 OK\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n",
	} {
		e, _ := openRaw(t, func(p peer) {
			p.request()
			for next := head; p.say(next); {
				next = "100\r\n" + strings.Repeat("x", 0x100) + "\r\n"
			}
		})
		require.NoError(t, ping(t, e), head)
	}
}

func TestStall(t *testing.T) {
	t.Parallel()
	stallAfter := func(start string) *Endpoint {
		e, _ := openRaw(t, func(p peer) { p.request(); p.say(start); p.stall() })
		return e
	}
	for _, start := range []string{"", "HTTP/1.1 200 OK\r\n", withBodyOf(200, 50)[:60]} {
		err := stallAfter(start).Post(within(t, brief), 1)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, "retry", fate(err))
	}
	ctx := within(t, patience)
	assert.Equal(t, "unavailable", fate(stallAfter(withBodyOf(503, 50)[:60]).Post(ctx, 1)))
	assert.NoError(t, ctx.Err(), "a failure's body is not worth the whole timeout")
}

func TestCancelEndsTheCall(t *testing.T) {
	t.Parallel()
	for _, size := range []int{10, 32 << 20} { // waiting to read, and to write
		ctx, cancel := context.WithCancel(t.Context())
		returned := make(chan struct{})
		e, accepted := openRaw(t, func(p peer) { p.request(); p.say(emptyOK); _, _ = p.reader.Peek(1); cancel(); <-returned })
		require.NoError(t, ping(t, e))

		err := e.Post(ctx, make([]byte, size))
		close(returned)
		require.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, "retry", fate(err))
		require.ErrorIs(t, e.Post(ctx, 1), context.Canceled)
		assert.EqualValues(t, 1, accepted.Load())
	}
}

func TestEarlyAnswerToALargeBody(t *testing.T) {
	t.Parallel()
	body := make([]byte, 32<<20)
	for _, hangUp := range []bool{false, true} {
		e, _ := openRaw(t, func(p peer) {
			must(http.ReadRequest(p.reader))
			if p.say(withBodyOf(413, 3)); !hangUp {
				<-t.Context().Done()
			}
		})
		assert.Equal(t, 413, statusOf(t, e.Post(within(t, 4*time.Second), body)).Code)
	}

	read := make(chan int64, 1)
	e, _ := openRaw(t, func(p peer) {
		r := must(http.ReadRequest(p.reader))
		p.say(emptyOK)
		time.Sleep(brief) // a slow reader
		n, _ := io.Copy(io.Discard, r.Body)
		read <- n
	})
	require.NoError(t, e.Post(within(t, patience), body))
	assert.EqualValues(t, len(body), <-read, "an early 200 must not cut the body short")

	server := serve(t, withHTTP2(), func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", "0")
		_ = http.NewResponseController(w).Flush()
		n, _ := io.Copy(io.Discard, r.Body)
		read <- n
	})
	require.NoError(t, open(t, Settings{URL: server.URL}).Post(within(t, patience), body))
	assert.EqualValues(t, len(body), <-read, "nor over HTTP/2")

	server = serve(t, withHTTP2(), func(http.ResponseWriter, *http.Request) {})
	require.NoError(t, open(t, Settings{URL: server.URL}).Post(within(t, patience), body), "it wants no more")
}

func TestEarlySuccessWithoutTheBodyIsNotDone(t *testing.T) {
	t.Parallel()
	e, _ := openRaw(t, func(p peer) { must(http.ReadRequest(p.reader)); p.say(emptyOK); <-t.Context().Done() })
	assert.Equal(t, "retry", fate(e.Post(within(t, time.Second), make([]byte, 32<<20))))
}

func TestAnsweredRequestIsNotResent(t *testing.T) {
	t.Parallel()
	for _, answer := range []string{
		"not HTTP\r\n", "HTTP/1.1 200 OK\r\nContent-", "HTTP/1.1 408 Timeout\r\nConnection: close\r\n\r\n",
	} {
		e, accepted := openRaw(t, func(p peer) { p.request(); p.say(emptyOK); p.request(); p.say(answer) })
		require.NoError(t, ping(t, e))
		assert.Equal(t, "retry", fate(ping(t, e)), answer)
		assert.EqualValues(t, 1, accepted.Load(), answer)
	}
}

func TestSecondAnswerIsNotTakenForTheNextOne(t *testing.T) {
	t.Parallel()
	dropped := make(chan struct{}, 1)
	e, _ := openRaw(t, func(p peer) { always(withBodyOf(500, 0) + emptyOK)(p); dropped <- struct{}{} })
	for range 3 {
		require.Equal(t, "retry", fate(ping(t, e)))
		<-dropped
	}
}

func TestStaleConnectionCostsNoAttempt(t *testing.T) {
	t.Parallel()
	for _, farewell := range []string{"", "HTTP/1.1 408 Timeout\r\nConnection: close\r\n\r\n"} {
		for _, size := range []int{10, 1 << 20} {
			idle, closed := make(chan struct{}), make(chan struct{})
			e, accepted := openRaw(t, func(p peer) {
				if p.request(); p.say(emptyOK) && p.number == 1 {
					<-idle
					if p.say(farewell); farewell != "" {
						p.stall() // once a request is on its way, a 408 is its answer
					}
					_ = p.Close()
					close(closed)
				}
			})
			require.NoError(t, ping(t, e))
			close(idle)
			<-closed
			require.NoError(t, e.Post(within(t, patience), make([]byte, size)))
			assert.EqualValues(t, 2, accepted.Load())
		}
	}
}

func TestOneResendHoweverManyConnectionsAreIdle(t *testing.T) {
	t.Parallel()
	const idle = 50
	var arrived, callers sync.WaitGroup
	var hangUps atomic.Int32
	arrived.Add(idle)
	e, accepted := openRaw(t, func(p peer) {
		if p.number <= idle {
			p.request()
			arrived.Done()
			arrived.Wait()
			p.say(emptyOK)
		}
		if r := p.request(); r != nil {
			assert.Equal(t, eventKey, r.Header.Get("Idempotency-Key"))
			hangUps.Add(1)
		}
	})
	for range idle {
		callers.Go(func() { assert.NoError(t, ping(t, e)) })
	}
	callers.Wait()

	for i, body := range []string{"{}", ""} {
		assert.Equal(t, "unanswered", fate(e.Post(within(t, patience), []byte(body))))
		assert.EqualValues(t, 2*(i+1), hangUps.Load())
		assert.EqualValues(t, idle+i+1, accepted.Load())
	}
}

func TestIdleConnectionsAreClosed(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		maxIdle       time.Duration
		before, after func(*Endpoint)
	}{
		"in time":     {time.Millisecond, func(*Endpoint) {}, func(*Endpoint) {}},
		"by Close":    {time.Hour, func(*Endpoint) {}, (*Endpoint).Close},
		"after Close": {time.Hour, (*Endpoint).Close, func(*Endpoint) {}},
	} {
		closed := make(chan struct{}, 1)
		e, _ := openRaw(t, func(p peer) { always(emptyOK)(p); closed <- struct{}{} })
		e.connections.current.Load().IdleConnTimeout = tc.maxIdle
		for range 2 {
			tc.before(e)
			require.NoError(t, ping(t, e))
			tc.after(e)
			select {
			case <-closed:
			case <-time.After(patience):
				t.Fatal("not closed " + name)
			}
		}
	}
}
