package ingress

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
)

func namesIn(problems map[string]error) string {
	return strings.Join(slices.Sorted(maps.Keys(problems)), " ")
}

func TestSourceProblems(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name   string
		values vars
		want   string
	}{
		{"stripe", vars{}, ""},
		{"shop", vars{"PROVIDER": " Shopify"}, ""},
		{"shop", vars{}, "PROVIDER"},
		{"stripe", vars{"SECRETS": " ,\r\n,"}, "SECRETS"},
		{"github", vars{"SECRETS": "q7"}, "SECRETS"},
		{"stripe", vars{"TOLERANCE": "0s"}, "TOLERANCE"},
		{"github", vars{"ALGORITHM": "sha1"}, "PROVIDER"},
		{"standard", vars{}, "SECRETS"},
		{"standard", vars{"SECRETS": "whsec_"}, "SECRETS"},
		{"twilio", vars{}, "PUBLIC_URL"},
		{"twilio", vars{"PUBLIC_URL": "example.com/hooks/twilio"}, "PUBLIC_URL"},
		{"hmac", vars{"ALGORITHM": "SHA-512", "ENCODING": "Base64"}, ""},
		{"hmac", vars{"ALGORITHM": "md5", "ENCODING": "raw", "SIGNED": "{id}.{body}"}, "ALGORITHM ENCODING SIGNED"},
		{"hmac", vars{"SIGNED": "{timestamp}"}, "SIGNED"},
		{"hmac", vars{"SIGNED": "{timestamp}.{body}"}, "TIMESTAMP_HEADER"},
		{"hmac", vars{"TIMESTAMP_HEADER": "X-Time"}, "SIGNED"},
		{"hmac", vars{"ID_FROM": "header:X-Signature"}, "ID_FROM"},
	} {
		values := vars{"SECRETS": "private!"}
		maps.Copy(values, c.values)
		source := parse[SourceSettings](t, values)
		source.Name = c.name
		assert.Equal(t, c.want, namesIn(source.Problems()), "%s %v", c.name, c.values)

		_, err := New(parse[Settings](t, vars{}), []SourceSettings{source}, nil, prometheus.NewRegistry(), nil)
		assert.Equal(t, c.want != "", err != nil)
		assert.NotContains(t, fmt.Sprint(source.Problems(), err), "private")
	}
}

func TestSecretsAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	source := parse[SourceSettings](t, vars{"SECRETS": " new one ,\r\nold\r\n\r\nolder,"})
	assert.Equal(t, []string{"new one", "old", "older"}, []string(source.Secrets))
}

func TestSettingsProblems(t *testing.T) {
	t.Parallel()
	assert.Empty(t, parse[Settings](t, vars{}).Problems())
	assert.Error(t, new(Settings).Addr.UnmarshalText([]byte(":80800")))
	for name, value := range (vars{
		"HTTP_MAX_BODY": "65MiB", "HTTP_BODY_MEMORY": "50MiB", "HTTP_MAX_CONNECTIONS": "0",
		"HTTP_READ_TIMEOUT": "0s", "HTTP_CONFIRM_TIMEOUT": "-1s",
	}) {
		assert.Equal(t, name, namesIn(parse[Settings](t, vars{name: value}).Problems()))
	}
}
