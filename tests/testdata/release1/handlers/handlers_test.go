package handlers

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/webhook"
	"example.com/webhooks/internal/webhook/webhooktest"
)

const paid = `{"data":{"object":{"customer":"cus_1","amount_paid":500}}}`

func TestInvoicePaid(t *testing.T) {
	routes := Routes(Deps{Log: webhooktest.Logger(t)})

	result := webhooktest.Deliver(t, routes, "stripe.invoice.paid", paid, webhooktest.ID("evt_1"))
	require.Equal(t, webhook.Done, result.Outcome)
	// An event that runs again after an upgrade must give its follow-up the same id, or that would run twice.
	require.Equal(t, []webhooktest.FollowUp{{
		RoutingKey: "mail.receipt", ID: "aaea9159-870e-5271-85fe-ed5af7c9e5ef",
		Body: `{"customer":"cus_1","key":"invoice_paid:stripe:evt_1"}`,
	}}, result.Published)
	require.Equal(t, webhook.Duplicate, result.Redeliver().Outcome)

	result = webhooktest.Deliver(t, routes, "stripe.invoice.paid", `{}`)
	require.Equal(t, webhook.Parked, result.Outcome)
	require.Equal(t, webhook.Poison, result.Reason)
}

func TestErrors(t *testing.T) {
	fail := func(how string) webhooktest.Result {
		return webhooktest.Deliver(t, Routes(Deps{}), "job.run", `{"fail":"`+how+`"}`, webhooktest.Route("failing"))
	}
	for how, wait := range map[string]time.Duration{
		"plain": time.Second, "unavailable": time.Second, "panic": time.Second, "later": time.Hour,
	} {
		result := fail(how)
		require.Equal(t, webhook.Retried, result.Outcome, how)
		require.Equal(t, wait, result.Wait, how)
		require.ErrorContains(t, result.Err, errJob.Error(), how)
	}

	last := fail("plain").Next().Next()
	require.Equal(t, webhook.Parked, last.Outcome)
	require.Equal(t, webhook.Exhausted, last.Reason)
	require.Equal(t, 3, last.Attempt)
	require.ErrorIs(t, last.Err, errJob)

	require.Equal(t, webhook.Poison, fail("permanent").Reason)
}

func TestSeveralEventsOnOneStore(t *testing.T) {
	worker := webhooktest.NewWorker(t, Routes(Deps{}))
	failing := webhooktest.Route("failing")

	require.Equal(t, webhook.Done, worker.Deliver("job.run", `{"job":1}`, failing).Outcome)
	require.Equal(t, webhook.Duplicate, worker.Deliver("job.run", `{"job":1}`, failing).Outcome)
	require.Equal(t, webhook.Done, worker.Deliver("job.run", `{"job":2}`, failing).Outcome)
}

func TestRaw(t *testing.T) {
	result := webhooktest.Deliver(t, Routes(Deps{}), "job.log.line", "plain text", webhooktest.ID("7"),
		webhooktest.Header("X-Account", "acct_1"), webhooktest.Header("Content-Type", "text/plain"))

	require.Len(t, result.Published, 1)
	require.Equal(t, `["7","job","log.line","acct_1","plain text"]`, result.Published[0].Body)
}

func TestPost(t *testing.T) {
	headers, bodies := make(chan http.Header, 1), make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		headers <- r.Header
		bodies <- string(body)
		w.Header().Set("Retry-After", "120")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer server.Close()
	t.Setenv("WEBHOOKS_CRM_URL", server.URL)
	t.Setenv("WEBHOOKS_CRM_SECRETS", "whsec_dGhlIGZpcnN0IHRlc3Qga2V5IG9mIDMyIGJ5dGVzISE=")
	t.Setenv("WEBHOOKS_CRM_HEADERS", "X-Team: billing")
	crm, cleanup, err := NewCRM()
	require.NoError(t, err)
	defer cleanup()

	result := webhooktest.Deliver(t, Routes(Deps{CRM: crm}), "stripe.customer.updated", paid, webhooktest.ID("evt_1"))

	require.Equal(t, webhook.Retried, result.Outcome)
	require.Equal(t, 2*time.Minute, result.Wait)
	header := <-headers
	require.Equal(t, "crm:stripe:evt_1", header.Get("Idempotency-Key"))
	require.Equal(t, "billing", header.Get("X-Team"))
	require.NotEmpty(t, header.Get("webhook-signature"))
	require.JSONEq(t, `{"customer":"cus_1","amount_paid":500}`, <-bodies)
}

func TestSettings(t *testing.T) {
	t.Setenv("WEBHOOKS_DB_URL", "")
	t.Setenv("WEBHOOKS_DB_CONNS", "")
	_, err := loadDBSettings()
	require.ErrorContains(t, err, "WEBHOOKS_DB_URL")

	file := filepath.Join(t.TempDir(), "url")
	require.NoError(t, os.WriteFile(file, []byte("postgres://db/app\n"), 0o600))
	t.Setenv("WEBHOOKS_DB_URL_FILE", file)
	s, err := loadDBSettings()
	require.NoError(t, err)
	require.Equal(t, dbSettings{URL: "postgres://db/app", Conns: 16}, s)
}
