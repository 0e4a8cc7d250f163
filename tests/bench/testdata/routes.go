// Package handlers is added to internal/handlers for the benchmark of a typed handler.
package handlers

import (
	"context"
	"net/http"
	"os"
	"sync/atomic"

	"example.com/webhooks/internal/webhook"
)

// benchEvent is a few fields of the made-up invoices, and a few of GitHub's payloads.
type benchEvent struct {
	Type  string `json:"type"`
	Lines []struct {
		ID     string `json:"id"`
		Amount int64  `json:"amount"`
	} `json:"lines"`

	Action     string `json:"action"`
	Repository struct {
		FullName string `json:"full_name"`
	} `json:"repository"`
	Sender struct {
		Login string `json:"login"`
	} `json:"sender"`
}

// Routes has one handler, which only reports every hundredth event to the benchmark.
func Routes(Deps) []webhook.Route {
	var handled atomic.Int64
	return []webhook.Route{webhook.On("r", "#", func(context.Context, webhook.Event[benchEvent]) error {
		if handled.Add(1)%100 != 0 {
			return nil
		}
		answer, err := http.Get(os.Getenv("REPORT_URL"))
		if err != nil {
			return err
		}
		return answer.Body.Close()
	})}
}
