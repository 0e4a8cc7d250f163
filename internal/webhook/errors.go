package webhook

import (
	"errors"
	"strconv"
	"time"
)

// A handler says what should happen by the error it returns: nil is done, and a plain error is retried on the route's
// schedule. The wrappers below may be combined, and each passes nil through.

// Permanent marks a failure that no retry can fix. The event is parked at once, as poison.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{cause{err}}
}

// RetryAfter asks that the next attempt wait at least d, up to [MaxRetryAfter]. It never shortens the schedule.
func RetryAfter(d time.Duration, err error) error {
	if err == nil {
		return nil
	}
	return retryAfterError{cause{err}, min(d, MaxRetryAfter)}
}

// Unavailable says that a dependency is down, through no fault of the event. The event is retried, and a run of such
// failures pauses the route.
func Unavailable(err error) error {
	if err == nil {
		return nil
	}
	return unavailableError{cause{err}}
}

// Unanswered says that a call reached a dependency and got no answer from it, as when a gateway times out. Like
// [Unavailable] it is a sign of an outage, but the call may have run, so it always costs the event an attempt.
func Unanswered(err error) error {
	if err == nil {
		return nil
	}
	return unansweredError{cause{err}}
}

// MaxRetryAfter is the longest wait that a handler or a downstream can ask for.
const MaxRetryAfter = 24 * time.Hour

// IsPermanent reports whether err was marked by [Permanent].
func IsPermanent(err error) bool {
	_, ok := errors.AsType[permanentError](err)
	return ok
}

// IsUnavailable reports whether err was marked by [Unavailable].
func IsUnavailable(err error) bool {
	_, ok := errors.AsType[unavailableError](err)
	return ok
}

// IsUnanswered reports whether err was marked by [Unanswered].
func IsUnanswered(err error) bool {
	_, ok := errors.AsType[unansweredError](err)
	return ok
}

// RetryDelay returns the wait that [RetryAfter] put on err, or zero.
func RetryDelay(err error) time.Duration {
	marked, _ := errors.AsType[retryAfterError](err)
	return marked.delay
}

// StatusError is a downstream's answer other than 2xx.
type StatusError struct {
	Code int
	// Excerpt is the start of the answer's body. It may quote the event, so it is kept in the event's history and out
	// of the error's text, which is logged.
	Excerpt string
}

func (e *StatusError) Error() string { return "downstream answered " + strconv.Itoa(e.Code) }

type (
	permanentError   struct{ cause }
	unavailableError struct{ cause }
	unansweredError  struct{ cause }
	retryAfterError  struct {
		cause
		delay time.Duration
	}
)

type cause struct{ error }

func (c cause) Unwrap() error { return c.error }
