package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"example.com/webhooks/internal/ops/dlq"
	"example.com/webhooks/internal/ops/queues"
	"example.com/webhooks/internal/settings"
)

// replay runs in the background, so closing the page does not stop it. The console's mutex guards it.
type replay struct {
	dlq.Progress
	By        string
	Started   time.Time
	Running   bool
	Cancelled bool
	Error     string

	cancel context.CancelFunc
}

// Untouched returns how many of the selected events are still parked.
func (r replay) Untouched() int { return r.Total - r.Sent }

func (c *Console) latestReplay(route string) replay {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r := c.replays[route]; r != nil {
		return *r
	}
	return replay{}
}

func (c *Console) startReplay(req request) error {
	_, filter, err := readQuery(req)
	if err != nil {
		return err
	}
	// The count that the button showed. Events parked since then are behind those, and so are left alone.
	if filter.Limit, _ = strconv.Atoi(req.FormValue("count")); filter.Limit < 1 {
		return requestError{http.StatusBadRequest, "The request does not say how many events to replay."}
	}
	options := dlq.ReplayOptions{By: req.user + " (console)", NewID: req.FormValue("new_id") != ""}
	if rate := req.FormValue("rate"); rate != "" {
		if err := options.Rate.UnmarshalText([]byte(rate)); err != nil {
			return requestError{http.StatusBadRequest, err.Error()}
		}
	}
	queue := c.client.Broker.Names(req.route).DLQ()
	if state, err := c.client.Conn.Inspect(req.Context(), queue); err != nil || !state.Exists {
		return cmp.Or(err, fmt.Errorf("%w %s", queues.ErrNoQueue, queue))
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if last := c.replays[req.route]; last != nil && last.Running {
		return requestError{http.StatusConflict, last.By + " is replaying this route already, so nothing more was started."}
	}
	if c.life.Err() != nil {
		return requestError{http.StatusServiceUnavailable, "This process is stopping."}
	}
	ctx, cancel := context.WithCancel(c.life)
	r := &replay{By: req.user, Started: time.Now(), Running: true, cancel: cancel}
	c.replays[req.route] = r
	c.running.Go(func() { c.runReplay(ctx, r, req.route, filter, options) })
	return redirectToReplay(req)
}

func (c *Console) runReplay(ctx context.Context, r *replay, route string, f dlq.Filter, options dlq.ReplayOptions) {
	defer r.cancel()
	options.Progress = func(p dlq.Progress) {
		c.mu.Lock()
		defer c.mu.Unlock()
		r.Progress = p
	}
	var last dlq.Progress
	selection, err := c.client.SelectForReplay(ctx, f, route)
	if err == nil {
		last, err = c.client.Replay(ctx, selection, options)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	r.Progress, r.Running, r.Cancelled = last, false, errors.Is(err, context.Canceled)
	if err != nil && !r.Cancelled {
		r.Error = settings.Scrub(err.Error())
	}
}

func (c *Console) cancelReplay(req request) error {
	if r := c.latestReplay(req.route); r.Running {
		c.client.Audit("replay cancelled", req.user+" (console)", req.route)
		r.cancel()
	}
	return redirectToReplay(req)
}

func redirectToReplay(req request) error {
	http.Redirect(req.w, req.Request, Path+"routes/"+req.route+"/replay", http.StatusSeeOther)
	return nil
}

func (c *Console) showReplay(req request) error {
	r := c.latestReplay(req.route)
	p := page{Title: "Replay of " + req.route, Data: r}
	if r.Running {
		p.Refresh = 1
	} else if r.By == "" {
		return requestError{http.StatusNotFound, "This process has not replayed the route. Another replica may have."}
	}
	return c.show(req, "replay", p)
}
