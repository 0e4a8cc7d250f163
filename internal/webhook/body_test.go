package webhook_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/webhook"
)

const form = "application/x-www-form-urlencoded; charset=utf-8"

func compress[W io.WriteCloser](t *testing.T, newWriter func(io.Writer) W, text string) string {
	t.Helper()
	var out bytes.Buffer
	w := newWriter(&out)
	_, err := io.WriteString(w, text)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return out.String()
}

func TestIsJSON(t *testing.T) {
	t.Parallel()
	for contentType, want := range map[string]bool{
		"application/json": true, " Application/JSON ; charset=utf-8": true, "application/cloudevents+json": true,
		"": false, "application/x-ndjson": false, "text/plain; like=application/json": false,
	} {
		assert.Equal(t, want, webhook.Body{ContentType: contentType}.IsJSON(), contentType)
	}
}

func TestBodyAsJSON(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ body, contentType, encoding, want string }{
		{"\uFEFF{ }", "", "UTF-8", "{ }"},
		{compress(t, gzip.NewWriter, "\uFEFF[1]"), "", " GZip", "[1]"},
		{compress(t, zlib.NewWriter, "[1]"), "", "deflate", "[1]"},
		{"payload=%7B%22a%22%3A+1%7D", form, "", `{"a": 1}`},
		{"payload=text&b=1&b=2", form, "", `{"b":["1","2"],"payload":"text"}`},
		{`{"from":"curl"}`, form, "", `{"from":"curl"}`},
	} {
		got, err := webhook.Body{Bytes: []byte(tc.body), ContentType: tc.contentType, ContentEncoding: tc.encoding}.JSON()
		require.NoError(t, err)
		assert.Equal(t, tc.want, string(got))
	}
}

func TestCheckJSONSaysWhyWithoutQuoting(t *testing.T) {
	t.Parallel()
	megabyte := compress(t, gzip.NewWriter, strings.Repeat(" ", 1<<20))
	for _, tc := range []struct{ body, contentType, encoding, says string }{
		{`{"private"`, "", "", "not valid JSON"},
		{strings.Repeat("[", 10<<20), "", "", "not valid JSON"}, // would overflow the stack
		{"private, and not gzip", "", "gzip", "does not inflate"},
		{megabyte[:100], "", "gzip", "does not inflate"},
		{strings.Repeat(megabyte, webhook.MaxBody>>20+1), "", "gzip", "more than 64 MiB"},
		{"private", "", "br", webhook.ErrOpaque.Error()},
		{"private=%zz", form, "", "not a valid form"},
	} {
		err := webhook.Body{Bytes: []byte(tc.body), ContentType: tc.contentType, ContentEncoding: tc.encoding}.CheckJSON()
		require.ErrorContains(t, err, tc.says)
		assert.NotContains(t, err.Error(), "private")
	}
	wide := "[" + strings.Repeat("{},", 20_000) + "{}]"
	assert.NoError(t, webhook.Body{Bytes: []byte(wide)}.CheckJSON())
}

// A body that is wrongly refused is parked, so the fast parser must agree with the standard one.
func FuzzCheckJSON(f *testing.F) {
	for _, seed := range []string{
		"", " 1 ", "01", "-", "1e999", "1.", "[1,]", "{}{}", "nul", `{"a":[true,null,-0.1E+2]}`,
		`{}{"p":`, "{} [", "{} -", `{} "`, "{}\x00",
		`"\u2028\ud800"`, `"\x"`, `"\u12"`, "\"\xff\"", "\"\t\"", `["a\"","b\\"]`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		want := json.Valid(bytes.TrimPrefix(body, []byte("\uFEFF")))
		require.Equal(t, want, webhook.Body{Bytes: body}.CheckJSON() == nil)
	})
}

func TestCheckJSONAgreesWithTheStandardOnEveryShortText(t *testing.T) {
	t.Parallel()
	var extend func(text []byte)
	extend = func(text []byte) {
		if valid := (webhook.Body{Bytes: text}).CheckJSON() == nil; valid != json.Valid(text) {
			t.Fatalf("%q is taken to be valid: %v", text, valid)
		}
		for _, next := range []byte("{}[]\":,\\ \n-+.01e") {
			if len(text) < 4 {
				extend(append(text, next))
			}
		}
	}
	extend(nil)
}

func TestField(t *testing.T) {
	t.Parallel()
	header := webhook.Header{"X-ID": "upper", "x-id": "lower"}
	body := webhook.Body{Bytes: []byte("\uFEFF" + `{"n":9007199254740993,"a":[{"s":"\u00e9"}],"no":false,"nil":null}`)}
	for field, want := range map[webhook.Field]string{
		"header:x-id": "lower", "header:X-Id": "upper", "header:other": "",
		"body:n": "9007199254740993", "body:a.0.s": "é", "body:no": "false",
		"body:nil": "", "body:a": "", "body:a.0": "", "body:other": "", "": "",
	} {
		assert.Equal(t, want, field.In(header, body), field)
	}
}
