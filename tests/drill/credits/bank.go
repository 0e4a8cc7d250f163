package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/tests/harness"
)

const accounts = 300

// routes are in the order in which a credit passes them.
var routes = []string{"credit", "receipt"}

// bank is one take's namespace, tables and workers.
type bank struct {
	take
	servers
	report

	t       harness.T
	random  *rand.Rand
	rig     *harness.Rig
	db      *harness.Database
	workers []*harness.Worker
	sent    []credit // each once
}

// victim kills something, and starts it again.
type victim func(*bank)

func openBank(t harness.T, on servers, binary string, one take) *bank {
	b := &bank{take: one, servers: on, t: t, random: rand.New(rand.NewPCG(*seed, 0))}
	b.db = harness.NewDatabase(t, on.postgres.URL())
	b.db.Exec(fmt.Sprintf(`
		DROP TABLE IF EXISTS accounts, receipts;
		CREATE TABLE accounts (id bigint PRIMARY KEY, balance bigint NOT NULL, credits int NOT NULL);
		CREATE TABLE receipts (credit text NOT NULL, balance bigint NOT NULL);
		INSERT INTO accounts SELECT generate_series(0, %d), 0, 0`, accounts-1))

	b.rig = harness.NewOn(t, on.rabbit.URL())
	b.rig.Binary, b.rig.RawEnv = binary, []string{"HANDLERS=" + one.handlers}
	b.rig.Env["ROUTES"], b.rig.Env["STORE_URL"], b.rig.Env["STORE_LEASE"] = "all", on.postgres.URL(), "3s"
	// With no retry, a kill that is charged to an event parks it.
	b.rig.Env["ROUTE_CREDIT_RETRY"], b.rig.Env["ROUTE_RECEIPT_RETRY"] = "none", "none"
	b.workers = []*harness.Worker{b.rig.Launch(nil), b.rig.Launch(nil)}
	b.awaitWorkers()
	require.NoError(t, on.rabbit.SaveQueues())
	return b
}

// run sends the credits in waves, one for each kill. A kill does not wait for the end of the one before it, so it also
// meets events that are still recovering.
func (b *bank) run() report {
	b.inFlight = b.credits
	for i, choice := range b.random.Perm(len(b.victims)) {
		earlier, wave := len(b.sent), b.credits*(i+1)/len(b.victims)-len(b.sent)
		b.send(wave)
		// Receipts lag, so a kill that waited for them could find every credit done.
		paid := b.await("SELECT sum(credits) FROM accounts", earlier+wave/10+b.random.IntN(wave/5))
		b.inFlight = min(b.inFlight, len(b.sent)-paid)
		b.victims[choice](b)
	}
	b.await("SELECT count(*) FROM receipts", b.credits)
	b.drain()

	for _, queue := range []string{"credit.dlq", "receipt.dlq", "unrouted"} {
		b.parked += b.rig.Broker.Depth(b.rig.Name(queue))
	}
	b.audit(b.sent, harness.Rows[account](b.db, "SELECT id, balance FROM accounts"),
		harness.Rows[receipt](b.db, "SELECT credit, balance FROM receipts"))
	return b.report
}

// send queues n new credits, and repeats one in ten: half of those at once, so that the replicas race for them, and
// half from any time before. The accounts are locked meanwhile, so the workers start on a backlog.
func (b *bank) send(n int) {
	var wave []credit
	for range n {
		id := fmt.Sprint("credit-", len(b.sent))
		c := credit{ID: id, Account: b.random.IntN(accounts), Amount: 1 + b.random.IntN(9999)}
		b.sent, wave = append(b.sent, c), append(wave, c)
		switch b.random.IntN(20) {
		case 0:
			wave = append(wave, c)
		case 1:
			wave = append(wave, b.sent[b.random.IntN(len(b.sent))])
		}
	}
	b.twice += len(wave) - n

	b.awaitWorkers()
	ctx := context.Background()
	lock, err := b.db.Begin(ctx)
	require.NoError(b.t, err)
	defer lock.Rollback(ctx) //nolint:errcheck // if it fails, the connection closes, which unlocks too
	_, err = lock.Exec(ctx, "LOCK accounts")
	require.NoError(b.t, err)
	b.rig.Broker.PublishN(b.rig.Namespace, "bank.credit", len(wave), func(i int) amqp.Publishing {
		return harness.Event(wave[i].ID, fmt.Sprintf(`{"account":%d,"amount":%d}`, wave[i].Account, wave[i].Amount))
	})
}

func (b *bank) awaitWorkers() {
	for _, w := range b.workers {
		w.WaitReady()
	}
}

// await waits until a count reaches n, or has stood still for too long, and returns it.
func (b *bank) await(count string, n int) (have int) {
	for moved := time.Now(); time.Since(moved) < *patience; time.Sleep(10 * time.Millisecond) {
		if now := int(b.db.Number(count)); now != have {
			have, moved = now, time.Now()
		}
		if have >= n {
			return have
		}
	}
	b.objectf("%s stood at %d for %v, short of %d", count, have, *patience, n)
	return have
}

// drain stops the workers once the queues are empty. Until then, a late copy of an event could still write.
func (b *bank) drain() {
	queued := func(route string) bool { return b.rig.Broker.Depth(b.rig.Name(route)) > 0 }
	holding := func(w *harness.Worker) bool { return !w.Ready() || w.Metric("webhooks_memory_held_bytes") > 0 }
	consumed := func(route string) bool {
		queue, _ := b.rig.Broker.Queue(b.rig.Name(route))
		return queue.Consumers > 0
	}
	busy := func() bool { return slices.ContainsFunc(routes, queued) || slices.ContainsFunc(b.workers, holding) }
	for began := time.Now(); ; {
		for busy() && time.Since(began) < *patience {
			time.Sleep(50 * time.Millisecond)
		}
		for _, w := range b.workers {
			b.retire(w, w.Stop)
		}
		// Only now does a queue's depth include an event that was on its way to a worker.
		harness.Eventually(b.t, "the consumers to go", func() bool { return !slices.ContainsFunc(routes, consumed) })
		if !slices.ContainsFunc(routes, queued) {
			return
		}
		if time.Since(began) > *patience {
			b.objectf("events were still queued after %v", *patience)
			return
		}
		for _, w := range b.workers {
			w.Restart()
		}
	}
}

func (b *bank) killWorker() {
	w := b.workers[b.random.IntN(len(b.workers))]
	b.retire(w, w.Kill)
	w.Restart()
}

func (b *bank) killBroker() {
	b.rabbit.Kill()
	require.NoError(b.t, b.rabbit.Start(context.Background()))
}

func (b *bank) killPostgres() {
	b.postgres.Kill()
	require.NoError(b.t, b.postgres.Start(context.Background()))
	b.db.Reset()
}

// retire ends a worker in the given way, and keeps its log.
func (b *bank) retire(w *harness.Worker, end func()) {
	end()
	if *logs != "" {
		name := fmt.Sprintf("%s-%d.log", b.handlers, w.PID())
		require.NoError(b.t, os.MkdirAll(*logs, 0o750))
		require.NoError(b.t, os.WriteFile(filepath.Join(*logs, name), []byte(w.Output()), 0o600))
	}
}
