// Package handlers is added to internal/handlers for the tests that need a Go handler in the binary.
package handlers

import (
	"context"
	"errors"
	"net/http"
	"time"

	"example.com/webhooks/internal/webhook"
)

type testScript struct {
	ID  string `json:"id"`
	URL string `json:"url,omitempty"`
}

func (s testScript) Validate() error {
	if s.ID == "" {
		return errors.New("id is required")
	}
	return nil
}

// Routes has one handler, which does what the event's body tells it to.
func Routes(d Deps) []webhook.Route {
	handle := func(ctx context.Context, e webhook.Event[testScript]) error {
		d.Log.Info("the script runs", "script", e.Data.ID)
		switch e.Data.ID {
		case "permanent":
			return webhook.Permanent(errors.New("no such customer"))
		case "fail":
			return errors.New("try again")
		case "panic":
			panic("a bug")
		case "hang":
			<-ctx.Done()
			return ctx.Err()
		case "ignore the context":
			resp, err := http.Get(e.Data.URL)
			if err != nil {
				return err
			}
			return resp.Body.Close()
		case "follow up":
			return webhook.Publish(ctx, "receipt.due", e.Data)
		}
		return nil
	}
	return []webhook.Route{
		webhook.On("scripted", "scripted.#", handle, webhook.Retry(100*time.Millisecond), webhook.Timeout(2*time.Second)),
	}
}
