package main

import (
	"context"
	"log"
	"log/slog"
	"os"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"example.com/webhooks/internal/store"
	"example.com/webhooks/internal/store/embedded"
	"example.com/webhooks/tests/harness"
)

func (b *bench) backlog() {
	full := harness.TempDir(b.t)
	b.remember(full, scaled(10_000_000))

	small := work{events: scaled(100_000), body: invoices(1 << 10)}
	large := b.ours("1,000,000 events, 10,000,000 ids", work{events: scaled(1_000_000), body: small.body}, setup{})
	b.compare("A deep backlog and a full store", "events/s",
		b.ours("100,000 events, an empty store", small, setup{}),
		contender{large.name, func(t harness.T, rig *harness.Rig) result {
			rig.Env["DATA_DIR"], rig.Env["NAMESPACE"], rig.Namespace = harness.TempDir(t), backlogNamespace, backlogNamespace
			require.NoError(t, os.CopyFS(rig.Env["DATA_DIR"], os.DirFS(full)))
			return large.run(t, rig)
		}})
}

const backlogNamespace = "backlog"

// remember fills an embedded store with the ids of earlier events.
func (b *bench) remember(dir string, ids int) {
	const writers = 1024
	keys, err := embedded.Open(dir, store.Config{
		Namespace: backlogNamespace, Retention: 7 * 24 * time.Hour, Log: slog.Default(),
		Report: func(operation store.Operation, err error) { log.Fatal(operation, ": ", err) },
	})
	require.NoError(b.t, err)
	defer keys.Close()

	var group errgroup.Group
	for first := range writers {
		group.Go(func() (err error) {
			for i := first; i < ids && err == nil; i += writers {
				key := route + "::earlier_" + strconv.Itoa(i)
				if _, err = keys.Claim(context.Background(), key); err == nil {
					err = keys.Complete(context.Background(), key, 0)
				}
			}
			return err
		})
	}
	require.NoError(b.t, group.Wait())
}
