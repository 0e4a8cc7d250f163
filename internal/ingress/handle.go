package ingress

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/valyala/fasthttp"

	"example.com/webhooks/internal/ingress/provider"
	"example.com/webhooks/internal/webhook"
)

func (s *Server) handle(ctx *fasthttp.RequestCtx) {
	src := s.sourceOf(ctx)
	defer func() {
		if recover() != nil { // fasthttp would let it end the process; its value may quote the request
			v := refuse(failed, http.StatusInternalServerError, "internal error")
			s.answer(ctx, src, v.because(fmt.Errorf("panic: %s", debug.Stack())), ctx.Time())
		}
	}()
	s.answer(ctx, src, s.receive(ctx, src), ctx.Time())
}

// receive takes a request from its first byte to the broker's confirm.
func (s *Server) receive(ctx *fasthttp.RequestCtx, src *source) verdict {
	if src == nil {
		discardBody(ctx)
		return refuse(unknownSource, http.StatusNotFound, "there is no such source")
	}
	header := make(map[string]string, 16)
	for name, value := range ctx.Request.Header.All() {
		header[strings.ToLower(string(name))] = string(value)
	}
	r := src.request(string(ctx.Method()), string(ctx.Path()), header)
	r.Query = string(ctx.URI().QueryString())

	body := s.memory.newUpload(ctx.Conn())
	defer body.release()
	if err := body.read(ctx.RequestBodyStream(), ctx.Request.Header.ContentLength(), int(s.settings.MaxBody)); err != nil {
		return s.unread(ctx, err)
	}
	r.Body = body.bytes

	v := s.judge(src, r)
	if v.cause == nil { // a publisher that failed may still be reading the body
		body.recycle()
	}
	return v
}

func (s *Server) unread(ctx *fasthttp.RequestCtx, err error) verdict {
	switch {
	case errors.Is(err, errTooLarge):
		discardBody(ctx)
		return s.tooLarge()
	case errors.Is(err, errNoMemory):
		discardBody(ctx)
		return refuse(overloaded, http.StatusServiceUnavailable, "too many large bodies are arriving at once")
	case errors.Is(err, os.ErrDeadlineExceeded):
		return refuse(badRequest, http.StatusRequestTimeout, "the body came too slowly")
	default:
		ctx.SetConnectionClose()
		return refuse(badRequest, http.StatusBadRequest, "the body was cut short")
	}
}

// judge decides a request that has been read.
func (s *Server) judge(src *source, r *provider.Request) verdict {
	if src.provider.Greet != nil {
		if answer := src.provider.Greet(r); answer != nil {
			return verdict{result: handshake, Answer: *answer}
		}
	}
	if r.Method != http.MethodPost {
		v := refuse(badRequest, http.StatusMethodNotAllowed, "send webhooks with POST")
		v.Header = map[string]string{"Allow": http.MethodPost}
		return v
	}
	if err := src.verify(r); err != nil {
		return refuse(unauthorized, http.StatusUnauthorized, err.Error())
	}

	events, answer := readEvents(src, r)
	switch {
	case answer.Status == http.StatusRequestEntityTooLarge:
		return verdict{result: tooLarge, Answer: answer}
	case answer.Status >= http.StatusBadRequest:
		return verdict{result: badRequest, Answer: answer}
	case len(events) == 0:
		return verdict{result: handshake, Answer: answer}
	}

	switch queued, err := s.publish(src, r, events); {
	case errors.Is(err, webhook.ErrTooLarge):
		return refuse(tooLarge, http.StatusRequestEntityTooLarge, "the body is too large for the broker").because(err)
	case err != nil:
		return refuse(unavailable, http.StatusServiceUnavailable, "the broker did not confirm the event").because(err)
	case !queued:
		return verdict{result: ignored, Answer: answer}
	default:
		return verdict{result: accepted, Answer: answer}
	}
}

// inflating lets one compressed body be read at a time, because each can grow far past the memory it was granted.
var inflating sync.Mutex

func readEvents(src *source, r *provider.Request) ([]provider.Event, provider.Answer) {
	if r.Header["content-encoding"] != "" {
		inflating.Lock()
		defer inflating.Unlock()
	}
	return src.provider.Read(r)
}
