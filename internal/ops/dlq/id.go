package dlq

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"example.com/webhooks/internal/clip"
	"example.com/webhooks/internal/rabbit"
	"example.com/webhooks/internal/webhook"
)

// The ingress hashes an id that AMQP cannot carry, and pins an unsigned one to its body with a suffix. Parked events
// outlive a release, so neither form ever changes.
const hashedPrefix = "sha256:"

var pinSuffix = regexp.MustCompile(`^\.[0-9a-f]{16}$`)

// HasID reports whether the event is listed under this id, or its sender knows it by that.
func (l *Letter) HasID(id string) bool {
	const longestListed = 1024
	given := l.raw.MessageId // the listed id may come from the route's ID_FROM instead
	_, fromIngress := l.raw.Headers[webhook.HeaderSource]
	switch {
	case id == "":
		return false
	case id == l.ID, id == given, len(id) > longestListed && clip.Text(id, longestListed) == l.ID:
		return true
	case !fromIngress: // nothing has changed a producer's own id
		return false
	case strings.HasPrefix(given, hashedPrefix):
		return given == fmt.Sprintf("%s%x", hashedPrefix, sha256.Sum256([]byte(id))) || l.carriesLongID(id)
	case strings.HasPrefix(given, id) && pinSuffix.MatchString(given[len(id):]):
		return true
	}
	return strings.HasSuffix(given, "#"+id) && l.cloudEventID() == id
}

// carriesLongID finds an id that was hashed together with its pin or its CloudEvents source.
func (l *Letter) carriesLongID(id string) bool {
	const unmistakable = 200 // an id with a pin is hashed from 239 bytes
	for _, value := range l.raw.Headers {
		if len(id) > unmistakable && rabbit.HeaderText(value) == id {
			return true
		}
	}
	return l.cloudEventID() == id
}

// cloudEventID returns the id attribute of a CloudEvent in either mode, or "".
func (l *Letter) cloudEventID() string {
	if id := strings.Trim(l.Field("header:ce-id"), `"`); id != "" {
		if decoded, err := url.PathUnescape(id); err == nil {
			return decoded
		}
		return id
	}
	if l.Field("body:source") != "" {
		return l.Field("body:id")
	}
	return ""
}
