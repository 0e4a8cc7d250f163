package forward

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/ThreeDotsLabs/watermill/message"

	"example.com/webhooks/internal/standardwebhooks"
	"example.com/webhooks/internal/webhook"
)

// maxInlineBody is the largest body that is copied behind its headers, to go in one write. The sockets' buffers take
// that much whether or not the server reads it.
const maxInlineBody = 32 << 10

// template is what every request to one endpoint shares.
type template struct {
	start []byte          // the request line and the fixed headers
	fixed map[string]bool // their names in lower case, which no event can override
	keys  []*standardwebhooks.Key
}

func newTemplate(c config, proxy *url.URL) template {
	target := c.target
	defaults := []header{{"Host", c.url.Host}, {"User-Agent", "webhooks"}, {"Authorization", basicAuth(c.url)}}
	if proxy != nil && c.url.Scheme == "http" { // https goes through a tunnel instead
		target = "http://" + c.url.Host + target
		defaults = append(defaults, header{"Proxy-Authorization", basicAuth(proxy)})
	}

	t := template{start: fmt.Appendf(nil, "POST %s HTTP/1.1\r\n", target), fixed: map[string]bool{}, keys: c.keys}
	for _, h := range c.headers {
		t.fixed[strings.ToLower(h.name)] = true
	}
	for _, h := range defaults {
		if !t.fixed[strings.ToLower(h.name)] {
			t.start = appendHeader(t.start, h.name, h.value)
		}
	}
	for _, h := range c.headers {
		t.start = fmt.Appendf(t.start, "%s: %s\r\n", h.name, h.value)
	}
	return t
}

func basicAuth(u *url.URL) string {
	if u.User == nil {
		return ""
	}
	password, _ := u.User.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password))
}

// request is one POST as it goes on the wire.
type request struct {
	head       []byte // the headers, and a small body
	tail       []byte // a large body, which is not copied
	signatures []byte // a part of head
}

var requests = sync.Pool{New: func() any { return new(request) }}

func (t *template) request(d *webhook.Attempt, body webhook.Body, metadata message.Metadata) *request {
	key := d.Key
	if key == "" { // a Post from outside a route
		key = rand.Text()
	}
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)

	req, _ := requests.Get().(*request)
	head := req.head[:0]
	head = append(head, t.start...)
	if !t.fixed["content-type"] {
		head = appendHeader(head, "Content-Type", cmp.Or(strings.TrimSpace(body.ContentType), "application/octet-stream"))
	}
	head = appendHeader(head, "Content-Encoding", body.Coding())
	head = appendHeader(head, "Content-Length", strconv.Itoa(len(body.Bytes)))
	head = appendHeader(head, "Idempotency-Key", key)
	head = appendHeader(head, "webhook-id", key)
	head = appendHeader(head, "webhook-timestamp", timestamp)
	head = appendHeader(head, "webhook-event", d.RoutingKey)
	head = appendHeader(head, "webhook-attempt", strconv.Itoa(max(d.Number, 1)))
	head = appendMetadata(head, metadata, t.fixed)
	if len(t.keys) > 0 {
		head = append(head, "webhook-signature:"...)
		start := len(head)
		for _, k := range t.keys {
			head = k.AppendSignature(append(head, ' '), key, timestamp, body.Bytes)
		}
		req.signatures = head[start:]
		head = append(head, "\r\n"...)
	}
	head = append(head, "\r\n"...)

	if len(body.Bytes) <= maxInlineBody {
		head = append(head, body.Bytes...)
	} else {
		req.tail = body.Bytes
	}
	req.head = head
	return req
}

// secrets returns the request's signatures, without their version.
func (r *request) secrets() []string {
	return spellings(strings.Fields(strings.ReplaceAll(string(r.signatures), "v1,", "")))
}

func (r *request) release() {
	*r = request{head: r.head}
	requests.Put(r)
}

// appendHeader appends a header, unless its value is empty. The value may hold any bytes: those that could end the
// line, or that a server would refuse, are percent-encoded.
func appendHeader(dst []byte, name, value string) []byte {
	if value == "" {
		return dst
	}
	dst = append(append(dst, name...), ": "...)
	if isPlain(value) {
		dst = append(dst, value...)
	} else {
		dst = appendEscaped(dst, value, isPrintable)
	}
	return append(dst, "\r\n"...)
}

// isPlain reports whether text is all printable ASCII.
func isPlain(text string) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return false
		}
	}
	return true
}

func isPrintable(r rune) bool { return r != utf8.RuneError && unicode.IsPrint(r) }

func appendEscaped(dst []byte, text string, keep func(rune) bool) []byte {
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if keep(r) {
			dst = append(dst, text[:size]...)
		} else {
			size = 1 // the rest of the character is then invalid, and is encoded in turn
			dst = fmt.Appendf(dst, "%%%02X", text[0])
		}
		text = text[size:]
	}
	return dst
}
