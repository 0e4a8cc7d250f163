package rabbit

import (
	"cmp"
	"slices"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"example.com/webhooks/internal/clip"
	"example.com/webhooks/internal/webhook"
)

// A message's properties travel in one frame, and the broker closes the connection of whoever sends a larger one.

const (
	deathRoom   = 1500 // what the broker may add on the way: x-death, its companions and x-delivery-count
	maxCutNote  = 200
	cutNoteRoom = maxCutNote + 32
)

// Fit drops the largest of the producer's headers until the message fits a frame with room for x-death, and names
// them in [webhook.HeaderCut].
func Fit(msg *amqp.Publishing, frameMax int) {
	if fits(msg, frameMax) {
		return
	}
	headers := make([]sizedHeader, 0, len(msg.Headers))
	for name, value := range msg.Headers {
		headers = append(headers, sizedHeader{name, 1 + len(name) + valueSize(value)})
	}
	cut := overflow(headers, frameMax-deathRoom-propertiesSize(msg))
	for _, name := range cut {
		delete(msg.Headers, name)
	}
	msg.Headers[webhook.HeaderCut] = cutNote(cut)
}

func fits(msg *amqp.Publishing, frameMax int) bool {
	return len(msg.Headers) <= maxHeaders && frameSize(msg)+deathRoom <= frameMax
}

// maxHeaders leaves room for the broker's headers below the most that the client reads.
const maxHeaders = maxTableElements - 32

type sizedHeader struct {
	name string
	size int
}

// overflow returns the headers that do not fit in room. Ours and the broker's carry the budget, so they are kept
// first, and then the smallest.
func overflow(headers []sizedHeader, room int) (cut []string) {
	rank := func(h sizedHeader) int {
		if h.name == "x-death" || slices.Contains(ourHeaders, h.name) {
			return 0
		}
		return 1
	}
	slices.SortFunc(headers, func(a, b sizedHeader) int {
		return cmp.Or(rank(a)-rank(b), a.size-b.size, strings.Compare(a.name, b.name))
	})
	room -= cutNoteRoom
	for i, h := range headers {
		if h.size > room || i >= maxHeaders-1 {
			cut = append(cut, h.name)
		} else {
			room -= h.size
		}
	}
	return cut
}

func cutNote(names []string) string { return clip.Text(strings.Join(names, ","), maxCutNote) }

func frameSize(msg *amqp.Publishing) int { return propertiesSize(msg) + valueSize(msg.Headers) }

// propertiesSize is at least the size of a header frame with everything but its headers.
func propertiesSize(msg *amqp.Publishing) int {
	const fixed = frameOverhead + 14 + 9 + 2 + 8 + 5 // frame, flags, strings' lengths, octets, timestamp, table's length
	return fixed + len(msg.ContentType) + len(msg.ContentEncoding) + len(msg.CorrelationId) + len(msg.ReplyTo) +
		len(msg.Expiration) + len(msg.MessageId) + len(msg.Type) + len(msg.UserId) + len(msg.AppId)
}

// HeaderSize is at least the encoded size of a message's headers.
func HeaderSize(headers amqp.Table) int { return valueSize(headers) }

// valueSize is at least the encoded size of a header's value.
func valueSize(value any) int {
	size := 5
	switch v := value.(type) {
	case string:
		size += len(v)
	case []byte:
		size += len(v)
	case []any:
		for _, element := range v {
			size += valueSize(element)
		}
	case amqp.Table:
		for name, element := range v {
			size += 1 + len(name) + valueSize(element)
		}
	case nil, bool, int8, uint8:
		size = 2
	case int16, uint16, int, int32, uint32, float32:
	default:
		size = 9
	}
	return size
}
