package delivery

import (
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"example.com/webhooks/internal/webhook"
)

func TestIdentify(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		from                  webhook.Field
		messageID, uuid, body string
		header                message.Metadata
		key                   string
		kind                  IDKind
	}{
		"message_id first":  {messageID: "m", uuid: "u", header: message.Metadata{"webhook-id": "w"}, key: "r::m"},
		"Idempotency-Key":   {uuid: "u", header: message.Metadata{"idempotency-key": "k", "webhook-id": "w"}, key: "r::k"},
		"webhook-id":        {uuid: "u", header: message.Metadata{"Webhook-Id": "w"}, key: "r::w"},
		"Watermill's UUID":  {uuid: "u", key: "r::u"},
		"ID_FROM is absent": {from: "body:id", messageID: "m", body: `{}`, key: "r::m"},
		"ID_FROM keeps every digit": {
			from: "body:id", messageID: "m", body: `{"id":9007199254740993}`,
			key: "r::9007199254740993", kind: ProviderID,
		},
		"from the ingress": {
			messageID: "evt_1", header: message.Metadata{webhook.HeaderSource: "stripe"},
			key: "r:stripe:evt_1", kind: ProviderID,
		},
		"a replay's new id outranks ID_FROM": {
			from: "body:id", body: `{"id":1}`, header: message.Metadata{webhook.HeaderNewID: "n"}, key: "r::n", kind: ProviderID,
		},
		"a follow-up": {
			messageID: "f", header: message.Metadata{webhook.HeaderParent: "p"}, key: "r::f", kind: ProviderID,
		},
		"not fit for a header": {messageID: "a.b", key: "r::~2e7336dc8eba87ef472df568c35482abf2575dc3"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			msg := message.NewMessage(tc.uuid, []byte(tc.body))
			msg.Metadata = tc.header
			d := Identify(Delivery{MessageID: tc.messageID}, msg, "r", webhook.Policy{IDFrom: tc.from})
			assert.Equal(t, tc.key, d.Key)
			assert.Equal(t, tc.kind, d.IDKind)
		})
	}
}

func TestEventsWithoutIDsGetTheirOwnButShareAFingerprint(t *testing.T) {
	t.Parallel()
	msg := message.NewMessage("", []byte("{}"))
	a, b := Identify(Delivery{}, msg, "r", webhook.Policy{}), Identify(Delivery{}, msg, "r", webhook.Policy{})
	assert.Equal(t, GeneratedID, a.IDKind)
	assert.NotEqual(t, a.Key, b.Key)
	assert.Equal(t, a.Fingerprint(msg), b.Fingerprint(msg))
}

func TestKeysAreValidAndDistinct(t *testing.T) {
	t.Parallel()
	text := rapid.OneOf(rapid.StringMatching(`[a:~.]{0,3}`), rapid.String(), rapid.Just(strings.Repeat("x", 300)))
	rapid.Check(t, func(t *rapid.T) {
		parts := rapid.SliceOfN(text, 4, 4).Draw(t, "sources and ids")
		a, b := Key("r", parts[0], parts[1]), Key("r", parts[2], parts[3])
		assert.Regexp(t, `^[\w:~-]{1,255}$`, a)
		assert.Equal(t, parts[0] == parts[2] && parts[1] == parts[3], a == b)
	})
}
