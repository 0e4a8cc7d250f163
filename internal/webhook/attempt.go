package webhook

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// Attempt describes one run of a handler. The worker puts it in the handler's context, where [Event], [Publish] and
// the forwarder find it.
type Attempt struct {
	Route           string
	Queue           string
	ID              string
	Key             string
	RoutingKey      string // as first published
	Number          int    // from 1
	ReceivedAt      time.Time
	ContentType     string
	ContentEncoding string
	Header          Header // the metadata of the handler's message

	// Publish sends a follow-up event, and returns once the broker has confirmed it.
	Publish func(routingKey string, msg *message.Message) error

	// Together joins the event to the others of its batch, and returns its own error from their one call.
	Together func(event any, call func(events []any) (each []error, whole error)) error
	// Batch marks the attempt of a whole batch, which has none of the fields above.
	Batch bool

	followUps atomic.Int32 // how many this attempt has published
}

// BodyOf returns the message's body with the event's content type and encoding.
func (a *Attempt) BodyOf(msg *message.Message) Body {
	return Body{Bytes: msg.Payload, ContentType: a.ContentType, ContentEncoding: a.ContentEncoding}
}

type attemptKey struct{}

// WithAttempt returns a context that carries a.
func WithAttempt(ctx context.Context, a *Attempt) context.Context {
	return context.WithValue(ctx, attemptKey{}, a)
}

// AttemptOf returns the attempt that ctx belongs to. When a test calls a handler directly, the attempt is empty.
func AttemptOf(ctx context.Context) *Attempt {
	if a, ok := ctx.Value(attemptKey{}).(*Attempt); ok {
		return a
	}
	return &Attempt{}
}
