// Package standardwebhooks computes the v1 signature of the Standard Webhooks specification. The forwarder signs with
// it, and the ingress verifies with it.
package standardwebhooks

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"hash"
	"strings"
)

// Key is a signing secret. Printing it shows nothing of the secret.
type Key struct{ newMAC func() hash.Hash }

// shortestKey, in bytes, keeps out a scrap of text that happens to be base64, as "v1" is.
const shortestKey = 6

// ParseKey reads a secret: base64, with or without padding, after an optional whsec_ or, as Supabase issues it,
// v1,whsec_. The error never quotes it.
func ParseKey(secret string) (*Key, error) {
	secret = strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(secret), "v1,"))
	raw, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimPrefix(secret, "whsec_"), "="))
	if err != nil || len(raw) < shortestKey {
		return nil, fmt.Errorf("a secret must be whsec_ and then at least %d bytes in base64, such as the output of: "+
			"openssl rand -base64 32", shortestKey)
	}
	return &Key{func() hash.Hash { return hmac.New(sha256.New, raw) }}, nil
}

// AppendSignature appends one entry of a webhook-signature header, "v1,<base64>", to dst.
func (k *Key) AppendSignature(dst []byte, id, timestamp string, body []byte) []byte {
	mac := k.newMAC()
	mac.Write([]byte(id + "." + timestamp + "."))
	mac.Write(body)
	return base64.StdEncoding.AppendEncode(append(dst, "v1,"...), mac.Sum(nil))
}
