package tests

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/testenv"
	"example.com/webhooks/tests/harness"
)

const (
	consoleToken = "0123456789abcdef0123456789abcdef"
	markup       = `"><img src=x id=injected><script>document.title=1</script>`
)

var screenshots = flag.String("screenshots", "", "save the console's pages, such as docs/console.png, in this `folder`")

//nolint:bodyclose // request closes each one
func TestConsoleIsGuarded(t *testing.T) {
	rig := billing(t, nil)
	worker := rig.Start()
	status, _ := worker.Admin("/console/")
	assert.Equal(t, http.StatusNotFound, status, "it is off without a token")
	rig.Env["CONSOLE_TOKENS"] = "oncall:short"
	assert.Equal(t, 2, rig.Run("config").Status)

	rig.Env["CONSOLE_TOKENS"] = "oncall:" + consoleToken
	worker.Restart()
	parkNumbered(rig, 1)
	request := func(method, path, form string, headers ...string) *http.Response {
		req, err := http.NewRequest(method, worker.AdminURL+"/console/"+path, strings.NewReader(form))
		require.NoError(t, err)
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		for _, header := range headers {
			name, value, _ := strings.Cut(header, ": ")
			req.Header.Set(name, value)
		}
		resp, err := http.DefaultTransport.RoundTrip(req)
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		return resp
	}
	signedIn := request(http.MethodPost, "signin", "next=//elsewhere.invalid/&token="+consoleToken)
	assert.Equal(t, "/console/", signedIn.Header.Get("Location"))
	session := "Cookie: webhooks_console=" + signedIn.Cookies()[0].Value
	assert.NotContains(t, session, consoleToken)

	const replay = "routes/billing/replay"
	for _, c := range []struct {
		want               int
		method, path, form string
		headers            []string
	}{
		{401, "GET", "routes/billing", "", nil},
		{401, "POST", "signin", "token=wrong", nil},
		{401, "POST", replay, "count=1", []string{"Authorization: Bearer wrong"}},
		{401, "GET", "", "", []string{strings.Replace(session, "=", "=9", 1)}},
		{403, "POST", replay, "count=1", []string{session, "Sec-Fetch-Site: cross-site"}},
		{403, "POST", replay, "count=1", []string{session, "Origin: http://elsewhere.invalid"}},
		{400, "POST", replay, "", []string{session}},
		{404, "GET", replay + "?count=1", "", []string{session}},
		{404, "GET", "routes/absent", "", []string{session}},
		{200, "GET", "routes/unrouted", "", []string{"Authorization: Bearer " + consoleToken}},
	} {
		assert.Equal(t, c.want, request(c.method, c.path, c.form, c.headers...).StatusCode, c)
	}
	assert.Empty(t, rig.Downstream.Calls())
	assert.NotContains(t, worker.Output(), consoleToken)
}

func TestConsoleInABrowser(t *testing.T) {
	rig := billing(t, harness.Env{"MATCH": "stripe.#", "RETRY": "100ms,200ms"})
	rig.Route("deploys", harness.Env{"MATCH": "github.#"})
	rig.Env["CONSOLE_TOKENS"] = "oncall:" + consoleToken
	worker := rig.Start()
	causeAnIncident(rig)
	b := newBrowser(t)

	b.do(chromedp.Navigate(worker.AdminURL + "/console/"))
	b.shoot("signin")
	b.do(chromedp.SendKeys(chromedp.CSS("#token"), consoleToken))
	b.follow("button.primary")
	b.await("#route-billing .parked", "163")
	b.shoot("routes")

	b.follow("#route-billing a")
	b.await("#causes", "unknown field: tax_id")
	b.shoot("route")
	b.follow("#causes tbody tr:nth-child(2) a")
	b.follow("#events a")
	assert.NotContains(t, b.text("main"), "amount_due")
	b.follow("#body a")
	b.await("#body", `"amount_due": 4900`)
	assert.Regexp(t, `(?s)Received.*Attempt 1 failed.*100ms retry tier.*Attempt 3 failed.*Parked as exhausted`,
		b.text(".timeline"))
	b.shoot("event")

	// While the fault remains, the replay of a group stops by itself.
	group := func(rate string) {
		b.do(chromedp.Navigate(worker.AdminURL + "/console/routes/billing"))
		b.follow("#causes a")
		b.do(chromedp.SetValue(chromedp.CSS("select"), rate))
		b.follow("#replay button")
	}
	group("none")
	b.await("#verdict", "Replay stopped")
	b.shoot("stopped")
	rig.Broker.WaitDepth(rig.Name("billing.dlq"), 163)

	rig.Downstream.Answer(http.StatusOK)
	calls := len(rig.Downstream.Calls())
	group("1/s")
	b.await(".run", "of 118 sent")
	b.shoot("replaying")
	harness.Eventually(t, "a moment between two refreshes", func() bool {
		return b.eval(`document.querySelector("#cancel button").click()`) != ""
	})
	b.await("#verdict", "Replay cancelled")
	group("none")
	b.await("#verdict", "Replay complete")
	rig.Broker.WaitDepth(rig.Name("billing.dlq"), 163-118)
	assert.Len(t, rig.Downstream.Calls(), calls+118)
	worker.WaitLog(`"audit"`, "replay ended", `"by":"oncall (console)"`)

	// Whatever a producer or a downstream writes stays text.
	rig.Downstream.Handle(func(w http.ResponseWriter, _ harness.Call) { http.Error(w, markup, http.StatusBadRequest) })
	hostile := harness.Event(markup, markup)
	hostile.ContentType, hostile.Headers = "text/html", amqp.Table{markup: markup}
	rig.Publish("github."+markup, hostile)
	rig.Parked("deploys", 1)
	b.do(chromedp.Navigate(worker.AdminURL + "/console/routes/deploys?error=" + url.QueryEscape(markup)))
	for _, next := range []string{"#events a", "#body a", "#replay button"} {
		assert.Contains(t, b.text("main"), markup)
		assert.Equal(t, "0", b.eval(`document.querySelectorAll("#injected, script").length`))
		rig.Downstream.Answer(http.StatusOK)
		b.follow(next)
	}
	b.await("#verdict", "Replay complete")
	assert.Zero(t, rig.Broker.Depth(rig.Name("deploys.dlq")))
}

// causeAnIncident parks 163 events of billing, for four causes.
func causeAnIncident(rig *harness.Rig) {
	type cause struct {
		events, status int
		answer         string
	}
	causes := map[string]cause{
		"stripe.invoice.paid":                  {118, 422, `{"error":"unknown field: tax_id"}`},
		"stripe.charge.refunded":               {31, 503, "ledger is in maintenance mode"},
		"stripe.customer.subscription.updated": {11, 500, "deadlock detected"},
		"stripe.checkout.session.completed":    {3, 400, `{"error":"currency XTS is not supported"}`},
	}
	rig.Downstream.Handle(func(w http.ResponseWriter, call harness.Call) {
		c := causes[call.Header.Get("webhook-event")]
		w.WriteHeader(c.status)
		_, _ = io.WriteString(w, c.answer)
	})
	for key, c := range causes {
		rig.Broker.PublishN(rig.Namespace, key, c.events, func(i int) amqp.Publishing {
			id := fmt.Sprintf("evt_%016x", uint64(c.status*1000+i)*0x9e3779b97f4a7c15)
			m := harness.Event(id, fmt.Sprintf(`{"id":%q,"data":{"amount_due":4900,"currency":"eur"}}`, id))
			m.Headers = amqp.Table{"User-Agent": "Stripe/1.0"}
			return m
		})
	}
	rig.Broker.WaitDepth(rig.Name("billing.dlq"), 163)
}

// browser is one tab of headless Chromium.
type browser struct {
	t   *testing.T
	tab context.Context
}

func newBrowser(t *testing.T) browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testenv.Chromium(t)),
		chromedp.DisableGPU, chromedp.UserDataDir(harness.TempDir(t)), chromedp.WSURLReadTimeout(harness.Patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-sync", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0)) // it will not start as root otherwise
	ctx, cancel := context.WithTimeout(context.Background(), 3*harness.Patience)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	tab, cancel := chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	size := chromedp.EmulateViewport(1240, 800, chromedp.EmulateScale(1.5))
	require.NoError(t, chromedp.Do(tab, size))
	return browser{t, tab}
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.tab, steps...))
}

// follow clicks, and waits for the next page.
func (b browser) follow(selector string) {
	b.t.Helper()
	_, err := chromedp.RunResponse(b.tab, chromedp.Click(chromedp.CSS(selector)))
	require.NoError(b.t, err, selector)
}

// eval returns "" while the page is being replaced.
func (b browser) eval(expression string) string {
	text, _ := chromedp.Run(b.tab, chromedp.Evaluate[string]("String("+expression+")"))
	return text
}

func (b browser) text(selector string) string {
	return b.eval(fmt.Sprintf("document.querySelector(%q).innerText", selector))
}

func (b browser) await(selector, text string) {
	b.t.Helper()
	harness.Eventually(b.t, text+" in "+selector, func() bool { return strings.Contains(b.text(selector), text) })
}

func (b browser) shoot(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	for _, scheme := range []string{"dark", "light"} {
		_, err := chromedp.Call(b.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		require.NoError(b.t, err)
		image, err := chromedp.Run(b.tab, chromedp.CaptureScreenshot())
		require.NoError(b.t, err)
		require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+scheme+".png"), image, 0o600))
	}
}

func TestConsoleFindsWhatTheCommandsDo(t *testing.T) {
	const token, delivery = "0123456789abcdef", "72d3162e-cc78-11e3-81ab-4c9367dc0958"
	rig := billing(t, nil)
	rig.Env["CONSOLE_TOKENS"], rig.Env["SOURCE_GITHUB_SECRETS"] = "oncall:"+token, "a-secret-of-some-length"
	rig.Downstream.Answer(http.StatusBadRequest)
	worker := rig.Start()
	get := func(path string, status int) string {
		req, err := http.NewRequest(http.MethodGet, worker.AdminURL+"/console/routes/billing"+path, nil)
		require.NoError(t, err)
		req.Header.Set("Authorization", "Bearer "+token)
		resp, err := http.DefaultClient.Do(req)
		require.NoError(t, err)
		defer resp.Body.Close()
		page, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		assert.Equal(t, status, resp.StatusCode, path)
		return string(page)
	}
	rig.RunWithInput("{}", "send", "--source", "github", "--to", worker.IngressURL, "--type", "push", "--id", delivery)
	rig.Parked("billing", 1)
	parkNestedCustomer(rig)
	parkThreeCauses(rig)

	assert.Contains(t, get("/event?id="+delivery, http.StatusOK), "github.push")
	assert.Contains(t, get("?where=body:customer=cus_1", http.StatusBadRequest), "no event has body:customer")
	assert.Regexp(t, `(?s)<strong>200<.*no such customer.*<strong>90<.*over the limit.*<strong>10<.*currency`,
		get("", http.StatusOK))
}
