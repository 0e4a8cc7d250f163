package provider

import (
	"bytes"
	"strings"
)

var copiedProvider = Provider{
	Name: "copied",
	Headers: []string{
		"x-copied-event", "x-copied-delivery", "x-copied-hook-id", "x-copied-enterprise-host",
		"x-copied-hook-installation-target-id", "x-copied-hook-installation-target-type",
	},

	Verify: func(r *Request, secret string) error {
		return match(copiedSignature(r, secret), r.Header["x-hub-signature-256"])
	},

	Sign: func(r *Request, secret string, label Label) {
		r.Header["x-copied-event"], _, _ = strings.Cut(label.Type, ".") // the action is the body's
		r.Header["x-copied-delivery"] = label.ID
		r.Header["x-hub-signature-256"] = copiedSignature(r, secret)
	},

	Read: func(r *Request) ([]Event, Answer) {
		e := r.jsonEvent()
		if form := r.event(); bytes.HasPrefix(r.Body, []byte("payload=")) && form.body().CheckJSON() == nil {
			e = form
		}
		e.Type = withAction(r.Header["x-copied-event"], e.document().text("action"))
		e.ID = e.pin(r.Header["x-copied-delivery"]) // two apps can get one delivery id, each with its own body
		return []Event{e}, answerOK
	},
}

func copiedSignature(r *Request, secret string) string {
	return "sha256=" + hexSHA256(secret, "", r.Body)
}
