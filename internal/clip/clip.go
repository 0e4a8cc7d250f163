// Package clip makes what came from outside fit for a log or a header.
package clip

import "strings"

// Text returns text as valid UTF-8 of at most limit bytes, for logs and headers that must stay small.
func Text(text string, limit int) string {
	const ellipsis = "…"
	if text = strings.ToValidUTF8(text[:min(len(text), limit+4)], "?"); len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(ellipsis)], "") + ellipsis
}
