package forward

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestProblemsNameTheVariableAndNeverItsValue(t *testing.T) {
	t.Parallel()
	const good = "http://127.0.0.1/"
	for _, tc := range []struct {
		settings   Settings
		name, says string
	}{
		{Settings{}, "URL", "required"},
		{Settings{URL: "a.test/private"}, "URL", "must start with http"},
		{Settings{URL: "ftp://a.test/private"}, "URL", "must start with http"},
		{Settings{URL: "http:///private"}, "URL", "a host"},
		{Settings{URL: "http://a.test/private%zz"}, "URL", "percent-encode"},
		{Settings{URL: "http://a.test/private\r\nX: y"}, "URL", "not a valid URL"},
		{Settings{URL: "http://user:private/@a.test"}, "URL", "percent-encode"},
		{Settings{URL: "http://user:12#private@a.test"}, "URL", "%23"},
		{Settings{URL: "http://a.test:65536/private"}, "URL", "port"},
		{Settings{URL: good, Secrets: []string{secret, "private!"}}, "SECRETS", "entry 2"},
		{Settings{URL: good, Secrets: []string{"whsec_"}}, "SECRETS", "base64"},
		{Settings{URL: good, Headers: "A:b\n\nprivate"}, "HEADERS", "line 3"},
		{Settings{URL: good, Headers: "Bearer private:b"}, "HEADERS", "Name:value"},
		{Settings{URL: good, Headers: "A:private\rB:c"}, "HEADERS", "control character"},
		{Settings{URL: good, Headers: "Content-Length:private"}, "HEADERS", "content-length"},
	} {
		problems := tc.settings.Problems()
		require.Len(t, problems, 1, tc.says)
		require.ErrorContains(t, problems[tc.name], tc.says)

		_, err := New(tc.settings)
		require.ErrorContains(t, err, tc.name)
		assert.NotContains(t, err.Error(), "private")
	}
}

func TestSettingsAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	s := Settings{URL: "\uFEFF HTTPS://bücher.test/Hook\r\n"}
	require.NoError(t, s.Secrets.UnmarshalText([]byte("\uFEFF"+secret+"\r\n"+oldSecret+"\r\n,")))
	c, problems := s.parse()
	require.Empty(t, problems)
	assert.Equal(t, "xn--bcher-kva.test:443", addressOf(c.url))
	assert.Equal(t, "/Hook", c.target)
	assert.Equal(t, []string{secret, oldSecret}, c.secrets)

	c, problems = Settings{URL: "http://[::1]"}.parse()
	require.Empty(t, problems)
	assert.Equal(t, "[::1]:80", addressOf(c.url))
}
