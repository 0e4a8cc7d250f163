package app

import (
	"log/slog"

	"example.com/webhooks/internal/store"
)

func newStore(s Settings, log *slog.Logger) (keys store.Store, cleanup func(), err error) {
	if len(s.ActiveRoutes()) == 0 {
		keys = store.NewMemory() // an ingress alone remembers nothing, and must not lock DATA_DIR
	} else if keys, err = store.Open(s.Store, s.Broker.Namespace, log); err != nil {
		return nil, nil, err
	}
	return keys, func() {
		if err := keys.Close(); err != nil {
			log.Error("cannot close the store", "error", err)
		}
	}, nil
}
