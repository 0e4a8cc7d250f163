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
	"sync"
)

// Key is a signing secret, ready for use by many goroutines. Printing it shows nothing of the secret.
type Key struct {
	signers sync.Pool // keying an HMAC costs more than hashing a small body
}

type signer struct {
	mac     hash.Hash
	scratch []byte
}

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
	return &Key{signers: sync.Pool{New: func() any { return &signer{mac: hmac.New(sha256.New, raw)} }}}, nil
}

// Sum returns the HMAC-SHA256 of id.timestamp.body. Compare it with [hmac.Equal].
func (k *Key) Sum(id, timestamp string, body []byte) [sha256.Size]byte {
	s, _ := k.signers.Get().(*signer)
	defer k.signers.Put(s)

	s.scratch = append(append(s.scratch[:0], id...), '.')
	s.scratch = append(append(s.scratch, timestamp...), '.')
	s.mac.Reset()
	s.mac.Write(s.scratch)
	s.mac.Write(body)
	s.scratch = s.mac.Sum(s.scratch[:0])
	return [sha256.Size]byte(s.scratch)
}

// AppendSignature appends one entry of a webhook-signature header, "v1,<base64>", to dst.
func (k *Key) AppendSignature(dst []byte, id, timestamp string, body []byte) []byte {
	sum := k.Sum(id, timestamp, body)
	return base64.StdEncoding.AppendEncode(append(dst, "v1,"...), sum[:])
}
