// Package allowlist says which of a sender's headers travel with an event, into the queue and on to an HTTP
// downstream. No other header does, so never list a token or a signature.
package allowlist

import (
	"iter"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"example.com/webhooks/internal/webhook"
)

// List holds header names in lower case. A name that ends in a dash is a prefix.
type List []string

// The built-in providers' lists are here, not with the providers, because a forwarder needs them without an ingress.
var (
	CloudEvents = List{"ce-"} // in binary mode these are part of the event
	GitHub      = List{
		"x-github-event", "x-github-delivery", "x-github-hook-id", "x-github-enterprise-host",
		"x-github-hook-installation-target-id", "x-github-hook-installation-target-type",
	}
	GitLab  = List{"x-gitlab-event", "x-gitlab-instance", "x-gitlab-event-uuid", "x-gitlab-webhook-uuid"}
	Shopify = List{
		"x-shopify-topic", "x-shopify-shop-domain", "x-shopify-api-version", "x-shopify-webhook-id",
		"x-shopify-event-id", "x-shopify-triggered-at", "x-shopify-name",
		"shopify-topic", "shopify-shop-domain", "shopify-api-version", "shopify-webhook-id",
		"shopify-event-id", "shopify-triggered-at", "shopify-action", "shopify-handle", "shopify-resource-id",
	}
	Slack  = List{"x-slack-retry-num", "x-slack-retry-reason"}
	Twilio = List{"i-twilio-idempotency-token"}

	all = slices.Concat(CloudEvents, GitHub, GitLab, Shopify, Slack, Twilio)
)

// All returns the headers of every provider. An event from any producer is forwarded with these.
func All() List { return all }

// Register adds a provider's headers to [All]. Only an init function may call it.
func Register(l List) { all = append(all, slices.DeleteFunc(slices.Clone(l), all.Has)...) }

// Has reports whether the list allows the header with this lower-case name.
func (l List) Has(header string) bool {
	return slices.ContainsFunc(l, func(name string) bool {
		return name == header || strings.HasSuffix(name, "-") && strings.HasPrefix(header, name)
	})
}

// Pick yields, by their lower-case names, the headers that the list allows and the trace context if that is valid.
func (l List) Pick(headers webhook.Header) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for name, value := range headers {
			var allowed bool
			switch name = strings.ToLower(name); name {
			case "traceparent":
				allowed = isTraceparent(value)
			case "tracestate":
				allowed = isTraceparent(headers.Get("traceparent")) &&
					!strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' })
			default:
				allowed = l.Has(name) && httpguts.ValidHeaderFieldName(name)
			}
			if allowed && !yield(name, value) {
				return
			}
		}
	}
}
