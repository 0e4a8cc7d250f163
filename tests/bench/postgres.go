package main

import (
	"context"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/testenv"
	"example.com/webhooks/tests/harness"
)

func (b *bench) exactlyOnce() {
	w := work{events: scaled(100_000), body: invoices(1 << 10), uuid: true}
	b.compare("Write each 1 KB event to Postgres exactly once", "events/s",
		b.insertingBaseline(w), b.inserting("postgres.On", w, *transactions), b.inserting("postgres.OnBatch", w, ""))
}

// startPostgres gives the round a new server, so that it pays for no other round's vacuum or checkpoint. The server has
// Postgres's own settings, under which every commit waits for the disk.
func (b *bench) startPostgres(t harness.T) (url string) {
	server, err := testenv.StartPostgres(context.Background())
	require.NoError(t, err)
	b.postgres = server
	t.Cleanup(func() {
		server.Close()
		b.postgres = nil
	})
	return server.URL()
}

// onPostgres is [bench.ours] with Postgres as the store.
func (b *bench) onPostgres(w work) contender {
	const name = "Postgres"
	return contender{name, func(t harness.T, rig *harness.Rig) result {
		return b.ours(name, w, setup{env: harness.Env{"STORE_URL": b.startPostgres(t)}}).run(t, rig)
	}}
}

func (b *bench) insertingBaseline(w work) contender {
	return contender{"baseline", func(t harness.T, rig *harness.Rig) result {
		url, queue := b.startPostgres(t), baselineQueue(t, rig)
		b.fill(rig, "", queue, w)
		return b.measureInserts(t, rig, queue, w.events, func() *harness.Process {
			return startPeer(rig, "baseline", "-queue", queue, "-insert", url, "-subscriptions", "32", "-prefetch", "64")
		})
	}}
}

// inserting has a concurrency of its own, since each attempt holds a connection. An empty one is the handler's default.
func (b *bench) inserting(handler string, w work, concurrency string) contender {
	return contender{handler, func(t harness.T, rig *harness.Rig) result {
		rig.Binary = harness.BuildWithRoutes(t, "tests/bench/testdata/postgres.go")
		rig.RawEnv = append(rig.RawEnv, "HANDLER="+handler)
		prepare(t, rig, "", setup{
			route: harness.Env{"CONCURRENCY": concurrency}, env: harness.Env{"STORE_URL": b.startPostgres(t)},
		})
		b.fill(rig, rig.Namespace, "invoice.paid", w)
		return b.measureInserts(t, rig, rig.Name(route), w.events, func() *harness.Process { return rig.Launch(nil).Process })
	}}
}

// measureInserts times a worker from its first commit to its last, and requires that it wrote one row for each event.
func (b *bench) measureInserts(
	t harness.T, rig *harness.Rig, queue string, events int, start func() *harness.Process,
) result {
	db := harness.NewDatabase(t, b.postgres.URL())
	db.Exec(`
		CREATE TABLE seen (id text COLLATE "C" PRIMARY KEY);
		CREATE TABLE payments (
			id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
			event text NOT NULL, account bigint NOT NULL, total bigint NOT NULL)`)
	// Counting rows all along would take much of Postgres's time. The highest id is cheap, but may be ahead of the count.
	committed := func() int64 {
		time.Sleep(10 * time.Millisecond)
		if highest := db.Number("SELECT coalesce(max(id), 0) FROM payments"); highest < int64(events) {
			return highest
		}
		return db.Number("SELECT count(*) FROM payments")
	}
	worker := start()
	r := b.measure(t, committed, events, worker.PID())

	require.Zero(t, rig.Broker.Depth(queue), "the queue must end empty")
	worker.Stop()
	require.EqualValues(t, events, db.Number("SELECT count(*) FROM payments"), "rows")
	require.EqualValues(t, events, db.Number("SELECT count(DISTINCT event) FROM payments"), "events with a row")
	return r
}
