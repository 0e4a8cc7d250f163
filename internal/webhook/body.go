package webhook

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
)

// MaxBody is the most bytes that a body may have once inflated.
const MaxBody = 64 << 20

// Body is an event's bytes, with what is needed to read them.
type Body struct {
	Bytes           []byte
	ContentType     string
	ContentEncoding string
}

// IsJSON reports whether the content type promises JSON.
func (b Body) IsJSON() bool {
	media := b.MediaType()
	return strings.HasSuffix(media, "/json") || strings.HasSuffix(media, "+json")
}

// JSON returns the body as a JSON document, which it does not check: inflated and without a byte order mark. A form
// gives the JSON in its payload field, as GitHub and Slack send it, or else an object of its fields.
func (b Body) JSON() ([]byte, error) {
	plain, err := b.inflate()
	if err != nil {
		return nil, err
	}
	plain = bytes.TrimPrefix(plain, []byte("\uFEFF"))
	// curl labels anything a form unless told otherwise.
	if b.MediaType() == "application/x-www-form-urlencoded" && !bytes.HasPrefix(bytes.TrimSpace(plain), []byte("{")) {
		return formToJSON(plain)
	}
	return plain, nil
}

// MediaType returns the content type in lower case, without its parameters.
func (b Body) MediaType() string {
	media, _, _ := strings.Cut(b.ContentType, ";")
	return strings.ToLower(strings.TrimSpace(media))
}

// Coding returns the content encoding in lower case if it names a compression, and otherwise "": many AMQP clients put
// a character set there.
func (b Body) Coding() string {
	switch coding := strings.ToLower(strings.TrimSpace(b.ContentEncoding)); coding {
	case "gzip", "x-gzip", "deflate", "br", "zstd", "compress":
		return coding
	}
	return ""
}

func (b Body) inflate() (plain []byte, err error) {
	var reader io.Reader
	switch b.Coding() {
	case "":
		return b.Bytes, nil
	case "gzip", "x-gzip":
		reader, err = gzip.NewReader(bytes.NewReader(b.Bytes))
	case "deflate":
		reader, err = zlib.NewReader(bytes.NewReader(b.Bytes))
	default:
		return nil, ErrOpaque
	}
	if err == nil {
		plain, err = io.ReadAll(io.LimitReader(reader, MaxBody+1))
	}
	if err != nil {
		return nil, fmt.Errorf("body does not inflate: %w", err)
	}
	if len(plain) > MaxBody {
		return nil, fmt.Errorf("body inflates to more than %d MiB", MaxBody>>20)
	}
	return plain, nil
}

// ErrOpaque is returned for a body in a content encoding that can be forwarded, but not read.
var ErrOpaque = errors.New("body has a content encoding other than gzip or deflate")

func formToJSON(body []byte) ([]byte, error) {
	form, err := url.ParseQuery(string(body))
	if err != nil {
		return nil, errors.New("body is not a valid form") // err would quote it
	}
	if payload := form.Get("payload"); len(form) == 1 && strings.HasPrefix(strings.TrimSpace(payload), "{") {
		return []byte(payload), nil
	}
	fields := make(map[string]any, len(form))
	for name, values := range form {
		if fields[name] = values; len(values) == 1 {
			fields[name] = values[0]
		}
	}
	return json.Marshal(fields)
}
