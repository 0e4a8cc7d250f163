package settings

import (
	"cmp"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"example.com/webhooks/internal/parse"
)

const (
	// Masked stands in for a secret.
	Masked = "***"

	fileSuffix = "_FILE"

	// Shorter text than this turns up in messages by chance, where masking it would garble them and give it away.
	shortestSecret = 6
	shortestPart   = 8
	shortestPath   = 12
)

// secrets belong to the process, as its environment does, so that a handler's own are masked with no further wiring.
var secrets struct {
	sync.Mutex
	texts    []string
	replacer atomic.Pointer[strings.Replacer]
}

// Scrub masks in text every secret that this process has loaded.
func Scrub(text string) string {
	if replacer := secrets.replacer.Load(); replacer != nil {
		return replacer.Replace(text)
	}
	return text
}

func remember(secret string) {
	if len(secret) < shortestSecret {
		return
	}
	secrets.Lock()
	defer secrets.Unlock()

	for _, text := range append(parts(secret), secret) {
		quoted := strconv.Quote(text)
		secrets.texts = append(secrets.texts, text, quoted[1:len(quoted)-1])
	}
	// Longest first, or a secret that starts with another would keep its tail.
	slices.SortFunc(secrets.texts, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	secrets.texts = slices.Compact(secrets.texts)

	var pairs []string
	for _, text := range secrets.texts {
		pairs = append(pairs, text, Masked)
	}
	secrets.replacer.Store(strings.NewReplacer(pairs...))
}

// parts returns the pieces of a secret that an error may quote alone: a list's entries, a header's value and token,
// and what is private in a URL.
func parts(secret string) []string {
	var found []string
	keep := func(shortest int, texts ...string) {
		found = append(found, slices.DeleteFunc(texts, func(text string) bool { return len(text) < shortest })...)
	}
	for _, entry := range parse.List(secret) {
		keep(shortestSecret, entry)
		address, err := url.Parse(entry)
		if err != nil || address.Host == "" {
			_, value, _ := strings.Cut(entry, ":")
			value = strings.TrimSpace(value)
			keep(shortestPart, value, value[strings.LastIndex(value, " ")+1:])
			continue
		}
		// A password that repeats the user's name is a placeholder, and often the namespace too.
		if password, _ := address.User.Password(); password != address.User.Username() {
			_, encoded, _ := strings.Cut(address.User.String(), ":")
			keep(shortestSecret, password, encoded)
		}
		if strings.HasPrefix(address.Scheme, "http") { // other schemes have a vhost or a database there
			keep(shortestPath, address.RequestURI(), address.Path)
			keep(shortestPath, strings.Split(address.Path, "/")...)
		}
		for _, values := range address.Query() {
			keep(shortestPart, values...)
		}
	}
	return found
}

// mask returns what may be shown of a secret: of a URL its scheme and host, and of anything else only that it is set.
func mask(name, text string, field reflect.StructField, content reflect.Value) string {
	switch {
	case text == "" && content.IsZero():
		return ""
	case text == "" && field.Tag.Get("envDefault") != "":
		return field.Tag.Get("envDefault") // it is in the source
	case text == "" || !strings.HasSuffix(name, "URL"):
		return Masked
	}
	entries := parse.List(text)
	for i, entry := range entries {
		address, err := url.Parse(entry)
		// An @ after the host may end a password that was not encoded, whose start has been taken for the host.
		if err != nil || address.Host == "" || strings.Contains(address.RequestURI()+address.Fragment, "@") {
			return Masked
		}
		entries[i] = address.Scheme + "://"
		if address.User != nil {
			entries[i] += Masked + "@"
		}
		entries[i] += address.Host
		if address.RequestURI() != "/" {
			entries[i] += "/" + Masked
		}
	}
	return strings.Join(entries, ",")
}
