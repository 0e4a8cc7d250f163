package tests

import (
	"archive/zip"
	"encoding/binary"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/testenv"
	"example.com/webhooks/tests/harness"
)

// This file puts back what the first release stored. It spells out that release's formats and uses none of the
// worker's code, so that a change there cannot change the fixtures with it.

const firstRelease = "testdata/release1"

var firstReleaseRecordedAt = time.Date(2027, time.January, 2, 16, 58, 59, 0, time.UTC)

func firstReleaseFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(firstRelease, name))
	require.NoError(t, err)
	return string(text)
}

var dueTime = regexp.MustCompile(`"(due|webhooks-not-before)":"[^"]+"`)

// dueAt makes each wait that is recorded in a JSON text end at the given time.
func dueAt(due time.Time, text string) string {
	return dueTime.ReplaceAllString(text, `"$1":"`+due.UTC().Format(time.RFC3339Nano)+`"`)
}

// restoreTopology returns the URL of a new virtual host with the release's queues. A namespace would not do to keep
// tests apart here, because the embedded store hashes the namespace into its keys.
func restoreTopology(t *testing.T) (amqpURL string) {
	t.Helper()
	broker, err := url.Parse(testenv.AMQPURL(t))
	require.NoError(t, err)
	vhost := testenv.NewNamespace()
	callManagement(t, http.MethodPut, "vhosts/"+vhost, `{}`)
	t.Cleanup(func() { callManagement(t, http.MethodDelete, "vhosts/"+vhost, "") })
	callManagement(t, http.MethodPut, "permissions/"+vhost+"/"+broker.User.Username(),
		`{"configure":".*","write":".*","read":".*"}`)
	callManagement(t, http.MethodPost, "definitions/"+vhost, firstReleaseFile(t, "definitions.json"))
	broker.Path = "/" + vhost
	return broker.String()
}

func restoreMessages(t *testing.T, rig *harness.Rig, due time.Time) {
	t.Helper()
	type stored struct {
		Queue, Exchange, Body string
		RoutingKey            string `json:"routing_key"`
		MessageID             string `json:"message_id"`
		ContentType           string `json:"content_type"`
		BinaryBody            []byte `json:"binary_body"`
		Headers               amqp.Table
		Redelivered           bool
	}
	redelivered := map[string]int{}
	for _, m := range decodeLines[stored](t, dueAt(due, firstReleaseFile(t, "messages.jsonl"))) {
		rig.Broker.Publish(m.Exchange, m.RoutingKey, amqp.Publishing{
			MessageId: m.MessageID, ContentType: m.ContentType, Headers: m.Headers, DeliveryMode: amqp.Persistent,
			Body: append(m.BinaryBody, m.Body...),
		})
		if m.Redelivered {
			redelivered[m.Queue]++
		}
	}
	for queue, n := range redelivered {
		takeAndHandBack(t, rig, queue, n)
	}
}

// takeAndHandBack makes the broker mark a queue's n messages as redelivered, which no publisher can do.
func takeAndHandBack(t *testing.T, rig *harness.Rig, queue string, n int) {
	t.Helper()
	rig.Broker.Do(func(ch *amqp.Channel) error {
		_, err := ch.Consume(queue, "", false, false, false, false, nil)
		if err == nil {
			rig.Broker.WaitDepth(queue, 0)
		}
		return err
	})
	rig.Broker.WaitDepth(queue, n)
}

func restoreRedis(t *testing.T, rig *harness.Rig, due time.Time) {
	t.Helper()
	rig.Env["STORE_URL"] = testenv.NewValkey(t).URL()
	options := rueidis.MustParseURL(rig.Env["STORE_URL"])
	options.DisableCache = true
	client, err := rueidis.NewClient(options)
	require.NoError(t, err)
	defer client.Close()

	type stored struct {
		Key, Value string
		TTL        int64 `json:"ttl_ms"`
	}
	for _, s := range decodeLines[stored](t, firstReleaseFile(t, "redis.jsonl")) {
		set := client.B().Set().Key(s.Key).Value(dueAt(due, s.Value)).PxMilliseconds(s.TTL).Build()
		require.NoError(t, client.Do(t.Context(), set).Error())
	}
}

func restoreDataDir(t *testing.T, rig *harness.Rig, due time.Time) {
	t.Helper()
	archive, err := zip.OpenReader(filepath.Join(firstRelease, "data.zip"))
	require.NoError(t, err)
	defer archive.Close()
	rig.Env["DATA_DIR"] = harness.TempDir(t)
	require.NoError(t, os.CopyFS(rig.Env["DATA_DIR"], archive))

	db, err := pebble.Open(filepath.Join(rig.Env["DATA_DIR"], "store"), &pebble.Options{ErrorIfNotExists: true})
	require.NoError(t, err)
	entries, err := db.NewIter(nil)
	require.NoError(t, err)
	age := time.Since(firstReleaseRecordedAt).Milliseconds()
	for entries.First(); entries.Valid(); entries.Next() {
		// The value of a record (d) or a note (n) begins with a time in Unix milliseconds.
		if key, value := entries.Key(), entries.Value(); key[0] == 'd' || key[0] == 'n' {
			moved := binary.BigEndian.AppendUint64(nil, binary.BigEndian.Uint64(value)+uint64(age))
			require.NoError(t, db.Set(key, append(moved, dueAt(due, string(value[8:]))...), pebble.NoSync))
		}
	}
	require.NoError(t, entries.Close())
	require.NoError(t, db.Close())
}
