package middleware

import (
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/webhook"
)

func TestIdentify(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		from                  webhook.Field
		messageID, uuid, body string
		header                message.Metadata
		key                   string
		kind                  delivery.IDKind
	}{
		"message_id first":  {messageID: "m", uuid: "u", header: message.Metadata{"webhook-id": "w"}, key: "r::m"},
		"Idempotency-Key":   {uuid: "u", header: message.Metadata{"idempotency-key": "k", "webhook-id": "w"}, key: "r::k"},
		"webhook-id":        {uuid: "u", header: message.Metadata{"Webhook-Id": "w"}, key: "r::w"},
		"Watermill's UUID":  {uuid: "u", key: "r::u"},
		"ID_FROM is absent": {from: "body:id", messageID: "m", body: `{}`, key: "r::m"},
		"ID_FROM keeps every digit": {
			from: "body:id", messageID: "m", body: `{"id":9007199254740993}`,
			key: "r::9007199254740993", kind: delivery.TrustedID,
		},
		"from the ingress": {
			messageID: "evt_1", header: message.Metadata{webhook.HeaderSource: "stripe"},
			key: "r:stripe:evt_1", kind: delivery.TrustedID,
		},
		"a follow-up": {
			messageID: "f", header: message.Metadata{webhook.HeaderParent: "p"}, key: "r::f", kind: delivery.TrustedID,
		},
		"not fit for a header": {messageID: "a.b", key: "r::~2e7336dc8eba87ef472df568c35482abf2575dc3"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			msg, d := event(t.Context(), "", tc.body)
			msg.UUID, msg.Metadata, d.MessageID = tc.uuid, tc.header, tc.messageID

			require.NoError(t, through(Identify(webhook.Raw("r", "#", nil, webhook.IDFrom(tc.from))), msg, returning(nil)))
			assert.Equal(t, tc.key, d.Key)
			assert.Equal(t, tc.kind, d.IDKind)
		})
	}
}

func TestEventsWithoutIDsGetTheirOwnButShareAFingerprint(t *testing.T) {
	t.Parallel()
	first, a := event(t.Context(), "", "{}")
	second, b := event(t.Context(), "", "{}")
	for _, msg := range []*message.Message{first, second} {
		require.NoError(t, through(Identify(webhook.Raw("r", "#", nil)), msg, returning(nil)))
	}
	assert.Equal(t, delivery.GeneratedID, a.IDKind)
	assert.NotEqual(t, a.Key, b.Key)
	assert.Equal(t, Fingerprint(first, a), Fingerprint(second, b))
}

func TestKeysAreValidAndDistinct(t *testing.T) {
	t.Parallel()
	text := rapid.OneOf(rapid.StringMatching(`[a:~.]{0,3}`), rapid.String(), rapid.Just(strings.Repeat("x", 300)))
	rapid.Check(t, func(t *rapid.T) {
		parts := rapid.SliceOfN(text, 4, 4).Draw(t, "sources and ids")
		key := func(source, id string) string {
			return Key("r", &message.Message{Metadata: message.Metadata{webhook.HeaderSource: source}}, id)
		}
		a, b := key(parts[0], parts[1]), key(parts[2], parts[3])
		assert.Regexp(t, `^[\w:~-]{1,255}$`, a)
		assert.Equal(t, parts[0] == parts[2] && parts[1] == parts[3], a == b)
	})
}

// Stores hold digests from earlier releases, and a changed one would turn their duplicates into conflicts.
func TestDigestIsStable(t *testing.T) {
	t.Parallel()
	assert.Equal(t, uint64(0x8959a7d2a4b1cf87), digest(event(t.Context(), "1", `{"a":1}`)))
}
