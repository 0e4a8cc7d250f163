package ingress

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/google/uuid"

	"example.com/webhooks/internal/ingress/provider"
)

// NewRequest returns the request that the source's provider would send to the ingress at baseURL, signed with the
// first secret. The event's label is used where the provider has it in headers; an empty id is made up.
func NewRequest(ctx context.Context, baseURL string, s SourceSettings, e provider.Event) (*http.Request, error) {
	src, err := newSource(s)
	if err != nil {
		return nil, err
	}
	r := src.request(http.MethodPost, "/hooks/"+src.Name, map[string]string{
		"content-type": cmp.Or(e.ContentType, provider.JSON), "content-encoding": e.ContentEncoding,
	})
	r.Body = e.Body
	src.provider.Sign(r, src.Secrets[0], provider.Label{ID: cmp.Or(e.ID, uuid.NewString()), Type: e.Type})

	address := strings.TrimSuffix(strings.TrimSuffix(baseURL, "/"), r.Path) + r.Path
	request, err := http.NewRequestWithContext(ctx, r.Method, address, bytes.NewReader(r.Body))
	if err != nil || request.URL.Host == "" { // err would quote the address, password and all
		return nil, errors.New("the ingress's address must be a URL, such as http://127.0.0.1:8080")
	}
	request.URL.RawQuery = r.Query
	for name, value := range r.Header {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	return request, nil
}
