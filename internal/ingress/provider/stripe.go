package provider

import "cmp"

var stripe = Provider{
	Name: "stripe",

	Verify: func(r *Request, secret string) error {
		header := r.Header["stripe-signature"] // it has a v1 for each secret while Stripe rotates them
		timestamp := cmp.Or(listed(header, "t")...)
		return r.matchAt(timestamp, stripeSignature(r, secret, timestamp), listed(header, "v1")...)
	},

	Sign: func(r *Request, secret string, _ Label) {
		r.Header["stripe-signature"] = "t=" + r.timestamp() + ",v1=" + stripeSignature(r, secret, r.timestamp())
	},

	Read: func(r *Request) ([]Event, Answer) {
		e := r.jsonEvent()
		doc := e.document()
		e.ID, e.Type = doc.text("id"), doc.text("type")
		return []Event{e}, answerOK
	},
}

// The key is the whole secret, whsec_ included, and is not decoded.
func stripeSignature(r *Request, secret, timestamp string) string {
	return hexSHA256(secret, timestamp+".", r.Body)
}
