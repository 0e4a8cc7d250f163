package ingress

import (
	"context"
	"log/slog"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/sync/errgroup"

	"example.com/webhooks/internal/ingress/provider"
)

// publish returns once the broker has confirmed every event that is not ignored, and reports whether there was one.
func (s *Server) publish(src *source, r *provider.Request, events []provider.Event) (queued bool, err error) {
	// A large body has to be compressed and written to disk, and its senders wait 10 s and never retry. So it gets
	// more time, unless the broker is known to be down or blocked.
	extra := time.Duration(len(r.Body)/(4<<20)) * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), s.settings.ConfirmTimeout+extra)
	defer cancel()
	if extra > 0 {
		defer time.AfterFunc(s.settings.ConfirmTimeout, func() {
			if !s.BrokerReady() {
				cancel()
			}
		}).Stop()
	}

	byKey := map[string][]*message.Message{}
	for _, e := range events {
		if key := routingKey(src.Name, e.Type); !src.ignored.Match(key) {
			byKey[key] = append(byKey[key], newMessage(ctx, src, r, e))
		}
	}
	// The types in a batch share one deadline, so they must not wait for one another's confirms.
	var batch errgroup.Group
	for key, messages := range byKey {
		if len(byKey) == 1 {
			return true, s.send(ctx, key, messages)
		}
		batch.Go(func() error { return s.send(ctx, key, messages) })
	}
	return len(byKey) > 0, batch.Wait()
}

func (s *Server) send(ctx context.Context, key string, messages []*message.Message) error {
	if err := s.publisher.Publish(key, messages...); err != nil {
		return err
	}
	for _, msg := range messages {
		s.log.LogAttrs(ctx, slog.LevelDebug, "event accepted", slog.String("id", msg.UUID), slog.String("event", key))
	}
	return nil
}
