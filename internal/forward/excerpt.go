package forward

import (
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	maxExcerpt  = 200
	excerptFrom = 1024 // the bytes of an answer that an excerpt is made of

	// A shorter value is no credential, and masking it would garble the text. Paths are mostly ordinary words.
	minSecret    = 4
	minPathToken = 8
)

// excerpt returns the start of an answer as one printable line. It is stored with the event, so any secret that the
// downstream echoed is masked.
func excerpt(text string, secrets []string) string {
	var line []byte
	maskedTo := -1
	for i, r := range text {
		wasMasked := i <= maskedTo
		for _, secret := range secrets {
			// The text may have been cut in the middle of a secret.
			if rest := text[i:]; strings.HasPrefix(rest, secret) || len(rest) >= minSecret && strings.HasPrefix(secret, rest) {
				maskedTo = max(maskedTo, i+len(secret))
			}
		}
		switch {
		case i < maskedTo && wasMasked:
		case i < maskedTo:
			line = append(line, "***"...)
		case r != ' ' && isPrintable(r):
			line = utf8.AppendRune(line, r)
		case len(line) > 0 && line[len(line)-1] != ' ':
			line = append(line, ' ')
		}
		if len(line) >= maxExcerpt {
			break
		}
	}
	return strings.TrimSpace(strings.ToValidUTF8(string(line[:min(len(line), maxExcerpt)]), ""))
}

// secretsIn lists whatever in an endpoint's settings may be a credential.
func secretsIn(c config, proxy *url.URL) []string {
	path, query, _ := strings.Cut(c.target, "?")
	secrets := []string{c.target, path, query}
	for segment := range strings.SplitSeq(path, "/") {
		if len(segment) >= minPathToken {
			secrets = append(secrets, segment)
		}
	}
	for pair := range strings.SplitSeq(query, "&") {
		secrets = append(secrets, pair[strings.Index(pair, "=")+1:])
	}
	for _, secret := range c.secrets {
		secrets = append(secrets, secret, strings.TrimPrefix(secret, "whsec_"))
	}
	for _, h := range c.headers { // the token in "Bearer token" or "session=token" may be echoed alone
		words := strings.FieldsFunc(h.value, func(r rune) bool { return strings.ContainsRune(` ,;="`, r) })
		secrets = append(append(secrets, h.value), words...)
	}
	for _, u := range []*url.URL{c.url, proxy} {
		if u != nil && u.User != nil {
			password, _ := u.User.Password()
			user := u.User.Username()
			secrets = append(secrets, user, password, user+":"+password, basicAuth(u.User))
		}
	}
	return spellings(secrets)
}

var (
	jsonSlashes = strings.NewReplacer("/", `\/`)
	jsonHTML    = strings.NewReplacer("&", `\u0026`, "<", `\u003c`, ">", `\u003e`, `"`, `\"`, `\`, `\\`)
)

// spellings returns each secret as it is, and as a server may write it after decoding it, or in a URL or JSON.
func spellings(secrets []string) (all []string) {
	for _, secret := range secrets {
		inPath, _ := url.PathUnescape(secret)
		inQuery, _ := url.QueryUnescape(secret)
		all = append(all, secret, inPath, inQuery, url.QueryEscape(secret))
		all = append(all, jsonSlashes.Replace(secret), jsonHTML.Replace(secret))
	}
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(secret string) bool { return len(secret) < minSecret })
}
