package settings

import (
	"bytes"
	"encoding/base64"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"example.com/webhooks/internal/parse"
)

// Masked stands in for a secret.
const Masked = "***"

// Masker hides secrets in text: whole, by the parts that may be quoted alone, and as a URL, JSON or %q spells them.
type Masker struct {
	// Shorter text than these is left, since it turns up by chance, where masking it would garble a message and give it
	// away. A part is a token in a header or a query. A URL's path is mostly ordinary words.
	MinSecret, MinPart, MinPath int

	texts []string
}

// loaded belongs to the process, as its environment does, so that a handler's secrets are masked with no wiring.
var (
	loaded   = NewMasker()
	loadedMu sync.RWMutex
)

// NewMasker returns a masker that is fit for logs and errors.
func NewMasker(secrets ...string) Masker {
	return Masker{MinSecret: 6, MinPart: 8, MinPath: 12}.With(secrets...)
}

// Scrub masks in text every secret that this process has loaded.
func Scrub(text string) string {
	loadedMu.RLock()
	defer loadedMu.RUnlock()
	return loaded.Mask(text)
}

func remember(secret string) {
	loadedMu.Lock()
	defer loadedMu.Unlock()
	loaded = loaded.With(secret)
}

// With returns a masker that hides these secrets too. Each may be a URL, a Name:value header, or a list of them.
func (m Masker) With(secrets ...string) Masker {
	m.texts = slices.Clone(m.texts)
	for _, secret := range secrets {
		m.add(m.MinSecret, secret)
		for _, entry := range parse.List(secret) {
			m.addParts(entry)
		}
	}
	slices.Sort(m.texts)
	m.texts = slices.Compact(m.texts)
	return m
}

func (m *Masker) addParts(entry string) {
	_, key, _ := strings.Cut(entry, "whsec_")
	m.add(m.MinSecret, entry, key)

	address, err := url.Parse(entry)
	if err != nil || address.Host == "" {
		_, value, _ := strings.Cut(entry, ":")
		m.add(m.MinPart, strings.TrimSpace(value))
		m.add(m.MinPart, strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(` ;="`, r) })...)
		return
	}
	if address.User != nil {
		user := address.User.Username()
		password, _ := address.User.Password()
		m.add(m.MinSecret, base64.StdEncoding.EncodeToString([]byte(user+":"+password))) // basic auth
		// A password that repeats the user's name is a placeholder, and often the namespace too.
		if password != user {
			_, encoded, _ := strings.Cut(address.User.String(), ":")
			m.add(m.MinSecret, password, encoded)
		}
	}
	if strings.HasPrefix(address.Scheme, "http") { // other schemes have a vhost or a database there
		m.add(m.MinPath, address.RequestURI(), address.EscapedPath())
		m.add(m.MinPath, strings.Split(address.EscapedPath(), "/")...)
	}
	for pair := range strings.SplitSeq(address.RawQuery, "&") {
		m.add(m.MinPart, pair[strings.Index(pair, "=")+1:])
	}
}

var (
	phpJSON = strings.NewReplacer("/", `\/`)
	goJSON  = strings.NewReplacer("&", `\u0026`, "<", `\u003c`, ">", `\u003e`)
)

func (m *Masker) add(shortest int, texts ...string) {
	for _, text := range texts {
		if len(text) < shortest {
			continue
		}
		inPath, _ := url.PathUnescape(text)
		inQuery, _ := url.QueryUnescape(text)
		quoted := strconv.Quote(text)
		quoted = quoted[1 : len(quoted)-1]
		spellings := []string{
			text, inPath, inQuery, url.QueryEscape(text), quoted, phpJSON.Replace(quoted), goJSON.Replace(quoted),
		}
		m.texts = append(m.texts, slices.DeleteFunc(spellings, func(s string) bool { return len(s) < shortest })...)
	}
}

// Mask replaces each secret in text, and each run of secrets that overlap, by [Masked].
func (m Masker) Mask(text string) string { return m.mask(text, false) }

// MaskStart is [Masker.Mask] for the start of a longer text, which may end in the middle of a secret.
func (m Masker) MaskStart(text string) string { return m.mask(text, true) }

func (m Masker) mask(text string, cut bool) string {
	var hidden []byte // 1 for each byte of text that belongs to a secret
	hide := func(start, length int) {
		if hidden == nil {
			hidden = make([]byte, len(text))
		}
		copy(hidden[start:], bytes.Repeat([]byte{1}, length))
	}
	for _, secret := range m.texts {
		for from := 0; strings.Contains(text[from:], secret); from++ {
			from += strings.Index(text[from:], secret)
			hide(from, len(secret))
		}
		for n := m.MinSecret; cut && n < len(secret); n++ {
			if strings.HasSuffix(text, secret[:n]) {
				hide(len(text)-n, n)
			}
		}
	}
	if hidden == nil {
		return text
	}
	var masked strings.Builder
	for i := range len(text) {
		if hidden[i] == 0 {
			masked.WriteByte(text[i])
		} else if i == 0 || hidden[i-1] == 0 {
			masked.WriteString(Masked)
		}
	}
	return masked.String()
}
