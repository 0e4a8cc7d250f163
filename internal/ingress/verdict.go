package ingress

import (
	"net/http"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"example.com/webhooks/internal/ingress/provider"
)

// result is what became of a request. It is a metric label.
type result string

const (
	accepted      result = "accepted"
	ignored       result = "ignored"
	handshake     result = "handshake"
	unauthorized  result = "unauthorized"
	unknownSource result = "unknown_source"
	tooLarge      result = "too_large"
	badRequest    result = "bad_request"
	overloaded    result = "overloaded"  // no memory for the body
	unavailable   result = "unavailable" // the broker did not confirm
	failed        result = "failed"      // a bug
)

// retryAfter is the number of seconds that a 503 asks the sender to wait.
const retryAfter = "5"

// verdict is a result with its answer.
type verdict struct {
	provider.Answer
	result result
	cause  error // for the log alone
}

func refuse(r result, status int, why string) verdict {
	return verdict{result: r, Answer: provider.Answer{Status: status, Body: why + "\n"}}
}

func (v verdict) because(err error) verdict {
	v.cause = err
	return v
}

func (s *Server) tooLarge() verdict {
	return refuse(tooLarge, http.StatusRequestEntityTooLarge, "the body is larger than "+s.settings.MaxBody.String())
}

// answer writes the verdict, counts it and, if it is a refusal, logs it.
func (s *Server) answer(ctx *fasthttp.RequestCtx, src *source, v verdict, began time.Time) {
	ctx.SetStatusCode(v.Status)
	ctx.SetBodyString(v.Body)
	for name, value := range v.Header {
		ctx.Response.Header.Set(name, value)
	}
	if v.Status == http.StatusServiceUnavailable {
		ctx.Response.Header.Set("Retry-After", retryAfter)
	}
	s.metrics.count(src, v, time.Since(began))

	if src == nil || v.Status < http.StatusBadRequest {
		return
	}
	sometimes, why := &src.logRefusal, strings.TrimSpace(v.Body)
	if v.cause != nil {
		sometimes, why = &src.logFailure, why+": "+v.cause.Error()
	}
	sometimes.Do(func() {
		s.log.Warn("request refused", "source", src.Name, "status", v.Status, "reason", why, "from", ctx.RemoteIP().String())
	})
}
