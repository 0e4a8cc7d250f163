// Package forward delivers events to an HTTP endpoint, and turns its answer into the error that decides their fate.
//
// A call is the largest part of the worker's CPU time, so it runs on the caller's goroutine over a pooled HTTP/1.1
// connection: one write, one read. fasthttp parses the answer. Its own client is not used, because it can neither be
// cancelled nor hear an answer that comes while the body is still being sent.
package forward

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"example.com/webhooks/internal/settings"
	"example.com/webhooks/internal/webhook"
)

// Endpoint is one downstream URL. It is safe for concurrent use.
type Endpoint struct {
	template template
	dialer   dialer
	idle     pool
	secrets  []string // what to mask in an answer
}

// New checks the settings and reads the proxy variables. It does not connect.
func New(s Settings) (*Endpoint, error) {
	parsed, problems := s.parse()
	if len(problems) > 0 {
		return nil, settings.Problems(problems)
	}
	dialer, err := newDialer(parsed.url)
	if err != nil {
		return nil, err
	}
	return &Endpoint{
		template: newTemplate(parsed, dialer.proxy),
		dialer:   dialer,
		idle:     pool{maxIdle: maxIdle},
		secrets:  secretsIn(parsed, dialer.proxy),
	}, nil
}

// Handle posts the message's body as it came. It is the handler of a route that has a URL. A body that claims to be
// JSON and is not is poison, and is never sent.
func (e *Endpoint) Handle(msg *message.Message) error {
	ctx := msg.Context()
	body := webhook.AttemptOf(ctx).BodyOf(msg)
	if body.IsJSON() {
		if err := body.CheckJSON(); err != nil && !errors.Is(err, webhook.ErrOpaque) {
			return webhook.Permanent(err)
		}
	}
	return e.post(ctx, body, msg.Metadata)
}

// Post sends value as JSON, and returns an error that a handler can return as it is. A []byte is sent unchanged and
// labelled JSON; to send another type, pass a [webhook.Body].
//
// ctx gives the deadline, the trace and the event's Idempotency-Key. An endpoint that honours the key takes a second
// Post for the same event as a repeat of the first.
func (e *Endpoint) Post(ctx context.Context, value any) (err error) {
	body := webhook.Body{ContentType: "application/json"}
	switch value := value.(type) {
	case webhook.Body:
		body = value
	case []byte:
		body.Bytes = value
	case json.RawMessage:
		body.Bytes = value
	case message.Payload:
		body.Bytes = value
	default:
		if body.Bytes, err = json.Marshal(value); err != nil {
			return webhook.Permanent(fmt.Errorf("encode the request: %w", err))
		}
	}
	header := webhook.AttemptOf(ctx).Header
	trace := message.Metadata{"traceparent": header.Get("traceparent"), "tracestate": header.Get("tracestate")}
	return e.post(ctx, body, trace)
}

// Close closes the idle connections. Calls under way finish, and then close theirs.
func (e *Endpoint) Close() { e.idle.close() }

func (e *Endpoint) post(ctx context.Context, body webhook.Body, metadata message.Metadata) error {
	req := e.template.request(webhook.AttemptOf(ctx), body, metadata)
	defer req.release()

	ans, err := e.call(ctx, req)
	if err != nil || ans.ok() {
		return err
	}
	return ans.failure(slices.Concat(e.secrets, req.secrets()))
}

// call sends the request on an idle connection if there is one. The server may have dropped that connection unseen,
// which must cost no attempt, so the request then goes once more, on a new one.
func (e *Endpoint) call(ctx context.Context, req *request) (answer, error) {
	if ctx.Err() != nil {
		return answer{}, e.interrupted(ctx, "call")
	}
	if c := e.idle.take(); c != nil {
		if ans, err := e.exchange(ctx, c, req); !ans.stale() || ctx.Err() != nil {
			return ans, err
		}
	}
	c, err := e.dialer.dial(ctx)
	switch {
	case errors.Is(err, context.Canceled): // says nothing of the endpoint
		return answer{}, e.interrupted(ctx, "connect to")
	case err != nil:
		return answer{}, webhook.Unavailable(fmt.Errorf("connect to %s: %w", e.dialer.address, err))
	}
	ans, err := e.exchange(ctx, c, req)
	if ans.status == 0 && isTLSAlert(err) { // in TLS 1.3 a client learns only now that its handshake was refused
		err = webhook.Unavailable(err)
	}
	return ans, err
}

func (e *Endpoint) exchange(ctx context.Context, c *conn, req *request) (answer, error) {
	stop := context.AfterFunc(ctx, c.close)
	ans, err := c.roundTrip(req)
	if stop() && err == nil && ans.keepAlive {
		e.idle.put(c)
	} else {
		c.close()
	}
	switch {
	case err == nil:
		return ans, nil
	case ctx.Err() != nil:
		return ans, e.interrupted(ctx, "call")
	}
	return ans, fmt.Errorf("call %s: %w", e.dialer.address, err)
}

func (e *Endpoint) interrupted(ctx context.Context, doing string) error {
	return fmt.Errorf("%s %s: %w", doing, e.dialer.address, ctx.Err())
}
