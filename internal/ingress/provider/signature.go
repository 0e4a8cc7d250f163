package provider

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"strconv"
	"strings"
	"time"
)

var (
	errUnsigned  = errors.New("the request has no signature or token")
	errTimestamp = errors.New("the request has no valid timestamp")

	// ErrMismatch is the one error that says nothing about a request but that this is not its secret.
	ErrMismatch = errors.New("the signature or token matches no secret")
)

// mac returns the HMAC of lead followed by body.
func mac(algorithm func() hash.Hash, key, lead string, body ...[]byte) []byte {
	h := hmac.New(algorithm, []byte(key))
	h.Write([]byte(lead))
	for _, part := range body {
		h.Write(part)
	}
	return h.Sum(nil)
}

func hexSHA256(key, lead string, body []byte) string {
	return hex.EncodeToString(mac(sha256.New, key, lead, body))
}

func base64MAC(algorithm func() hash.Hash, key, lead string, body []byte) string {
	return base64.StdEncoding.EncodeToString(mac(algorithm, key, lead, body))
}

// listed returns the values that a name has in a header such as t=1,v1=ab,v1=cd.
func listed(header, name string) (values []string) {
	for item := range strings.SplitSeq(header, ",") {
		if key, value, _ := strings.Cut(item, "="); strings.TrimSpace(key) == name {
			values = append(values, strings.TrimSpace(value))
		}
	}
	return values
}

// match passes when any of the signatures that were sent is the wanted one. It compares in constant time.
func match(want string, sent ...string) error {
	err := errUnsigned
	for _, signature := range sent {
		if hmac.Equal([]byte(signature), []byte(want)) {
			return nil
		}
		if signature != "" {
			err = ErrMismatch
		}
	}
	return err
}

// matchToken compares digests, so that the time taken does not tell the secret's length either.
func matchToken(secret, sent string) error {
	if sent == "" {
		return errUnsigned
	}
	want, got := sha256.Sum256([]byte(secret)), sha256.Sum256([]byte(sent))
	return match(string(want[:]), string(got[:]))
}

// matchAt is match for a signature that covers a timestamp, which must be recent.
func (r *Request) matchAt(timestamp, want string, sent ...string) error {
	if err := match(want, sent...); err != nil {
		return err
	}
	signed, err := parseTimestamp(timestamp)
	if err != nil {
		return errTimestamp
	}
	if r.Now.Truncate(time.Second).Sub(signed).Abs() > r.Tolerance {
		return fmt.Errorf("the signature is right, but its timestamp is more than %v from our clock", r.Tolerance)
	}
	return nil
}

// parseTimestamp reads Unix seconds, Unix milliseconds or RFC 3339.
func parseTimestamp(text string) (time.Time, error) {
	const year5138 = 1e11
	switch n, err := strconv.ParseInt(text, 10, 64); {
	case err != nil:
		return time.Parse(time.RFC3339, text)
	case n > year5138:
		return time.UnixMilli(n), nil
	default:
		return time.Unix(n, 0), nil
	}
}

func (r *Request) timestamp() string { return strconv.FormatInt(r.Now.Unix(), 10) }
