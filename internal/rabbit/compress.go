package rabbit

import (
	"fmt"
	"maps"
	"sync"

	"github.com/klauspost/compress/zstd"
	amqp "github.com/rabbitmq/amqp091-go"

	"example.com/webhooks/internal/webhook"
)

// assumedMaxMessage is RabbitMQ 4's default max_message_size. GitHub and GitLab send more, so a larger body is
// compressed on the wire. Smaller ones never are, which keeps them readable for every other consumer.
const assumedMaxMessage = 16 << 20

var (
	encoder = sync.OnceValues(func() (*zstd.Encoder, error) {
		return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedDefault), zstd.WithEncoderConcurrency(1))
	})
	decoder = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(webhook.MaxBody), zstd.WithDecoderConcurrency(1))
	})
)

func isCompressed(headers amqp.Table) bool { return headers[webhook.HeaderCompressed] == "zstd" }

// compress shrinks the message's body if it can, and leaves the caller's headers alone.
func compress(msg *amqp.Publishing) error {
	if isCompressed(msg.Headers) || len(msg.Body) > webhook.MaxBody {
		return nil
	}
	zstd, err := encoder()
	if err != nil {
		return err
	}
	if small := zstd.EncodeAll(msg.Body, nil); len(small) < len(msg.Body) {
		headers := amqp.Table{}
		maps.Copy(headers, msg.Headers)
		headers[webhook.HeaderCompressed] = "zstd"
		msg.Body, msg.Headers = small, headers
	}
	return nil
}

// decompressedSize returns the memory that [Payload] will allocate, without allocating it.
func decompressedSize(headers amqp.Table, body []byte) int {
	if !isCompressed(headers) {
		return 0
	}
	var frame zstd.Header
	if frame.Decode(body) != nil || !frame.HasFCS {
		return webhook.MaxBody
	}
	return int(min(frame.FrameContentSize, webhook.MaxBody))
}

// Payload returns a message's body as its producer sent it.
func Payload(headers amqp.Table, body []byte) ([]byte, error) {
	if !isCompressed(headers) {
		return body, nil
	}
	zstd, err := decoder()
	if err == nil {
		body, err = zstd.DecodeAll(body, nil)
	}
	if err != nil {
		return nil, fmt.Errorf("body is marked %s, but does not inflate: %w", webhook.HeaderCompressed, err)
	}
	return body, nil
}
