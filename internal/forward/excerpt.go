package forward

import (
	"net/url"
	"strings"

	"example.com/webhooks/internal/settings"
)

const (
	maxExcerpt  = 200
	excerptFrom = 1024 // the bytes of an answer that an excerpt is made of
)

// newMasker hides whatever in an endpoint's settings may be a credential. Servers echo requests, so it hides shorter
// text than the log's masker does.
func newMasker(c config, proxy *url.URL) settings.Masker {
	path, query, _ := strings.Cut(c.target, "?")
	secrets := append([]string{c.target, path, query}, c.secrets...)
	for _, u := range []*url.URL{c.url, proxy} {
		if u != nil {
			// A comma would be taken for the end of the URL.
			secrets = append(secrets, strings.ReplaceAll(u.String(), ",", "%2C"), u.User.Username())
		}
	}
	for _, h := range c.headers {
		secrets = append(secrets, h.value, ":"+strings.ReplaceAll(h.value, ",", " ")) // as a header, its words count too
	}
	return settings.Masker{MinSecret: 4, MinPart: 4, MinPath: 8}.With(secrets...)
}

// excerpt returns the start of an answer as one printable line, with no secret in it. It is stored with the event.
func excerpt(text string, masker settings.Masker) string {
	words := strings.FieldsFunc(masker.MaskStart(text), func(r rune) bool { return r == ' ' || !isPrintable(r) })
	line := strings.Join(words, " ")
	return strings.TrimSpace(strings.ToValidUTF8(line[:min(len(line), maxExcerpt)], ""))
}
