package webhook

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/url"
	"strings"
)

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
