package webhook_test

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"io"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/webhook"
)

func zipped(t *testing.T, text string) string {
	t.Helper()
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	file, err := archive.Create("amqp")
	require.NoError(t, err)
	_, err = io.WriteString(file, text)
	require.NoError(t, err)
	require.NoError(t, archive.Close())
	return out.String()
}

func TestCompressionIsReadHoweverProducersSpellIt(t *testing.T) {
	t.Parallel()
	const document = `{"id":"evt_1"}`
	gzipped, deflated := compress(t, gzip.NewWriter, document), compress(t, zlib.NewWriter, document)
	headerless := compress(t, func(w io.Writer) *flate.Writer {
		writer, _ := flate.NewWriter(w, flate.DefaultCompression)
		return writer
	}, document)

	for _, tc := range []struct{ encoding, body, coding string }{
		{"gzip:UTF-8", gzipped, "gzip"},
		{"gzip, UTF-8", gzipped, "gzip"},
		{"utf-8,GZIP", gzipped, "gzip"},
		{"gzip; charset=utf-8", gzipped, "gzip"},
		{"identity, X-Gzip", gzipped, "gzip"},
		{"application/x-gzip", gzipped, "gzip"},
		{"deflate:UTF-8", deflated, "deflate"},
		{"zlib", deflated, "deflate"},
		{"Deflate", headerless, "deflate"},
		{"zip, UTF-8", zipped(t, document), "zip"},
		{"deflate, gzip", compress(t, gzip.NewWriter, deflated), "deflate, gzip"},
		{"gzip:deflate:UTF-8", compress(t, gzip.NewWriter, deflated), "gzip, deflate"},
		{"identity", document, ""},
		{"binary", document, ""},
	} {
		body := webhook.Body{Bytes: []byte(tc.body), ContentEncoding: tc.encoding}
		got, err := body.JSON()
		require.NoError(t, err, tc.encoding)
		assert.JSONEq(t, document, string(got), tc.encoding)
		assert.Equal(t, tc.coding, body.Coding(), tc.encoding)
	}
}

// Not parallel, since it counts what the process allocates.
func TestJSONAllocatesNoMoreThanTheInflatedSize(t *testing.T) {
	megabyte := compress(t, gzip.NewWriter, strings.Repeat(" ", 1<<20))
	for name, tc := range map[string]struct {
		body, encoding string
		size           int
	}{
		"plain":     {"{}", "UTF-8", 0},
		"opaque":    {megabyte, "br", 0},
		"cut short": {strings.Repeat(megabyte, 8) + megabyte[:100], "gzip", 0},
		"whole":     {strings.Repeat(megabyte, 8), "gzip", 8 << 20},
		"too large": {strings.Repeat(megabyte, 65), "gzip", webhook.MaxBody},
	} {
		body := webhook.Body{Bytes: []byte(tc.body), ContentEncoding: tc.encoding}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		assert.Equal(t, tc.size, body.InflatedSize(), name)
		_, _ = body.JSON()
		runtime.ReadMemStats(&after)
		assert.Less(t, int(after.TotalAlloc-before.TotalAlloc), tc.size+1<<20, name)
	}
}
