package tests

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/testenv"
	"example.com/webhooks/tests/harness"
)

// Every secret and every body in this file has the mark in it, followed by a word that says which one has leaked.
const (
	mark       = "m4rk3d"
	markedBody = `{"id":"evt","note":"` + mark + `body"}`
)

var (
	markedKey   = base64.StdEncoding.EncodeToString([]byte(mark + "signingkey-of-32-bytes-or-so"))
	markedBasic = base64.StdEncoding.EncodeToString([]byte("app:" + mark + "basic"))
)

func assertUnmarked(t *testing.T, where, text string) {
	t.Helper()
	for line := range strings.Lines(text) {
		for _, secret := range []string{mark, markedKey, markedBasic} {
			assert.NotContains(t, line, secret, where)
		}
	}
}

// markedRig has a mark in each secret setting, and the servers really ask for those passwords.
func markedRig(t *testing.T) (*harness.Rig, *testenv.Valkey) {
	t.Helper()
	rig, valkey := harness.New(t), testenv.NewValkey(t, "--requirepass", mark+"store")
	broker, management := mustParse(t, rig.Broker.URL), mustParse(t, testenv.ManagementURL(t))
	user := rig.Namespace
	callManagement(t, http.MethodPut, "users/"+user, `{"password":"`+mark+`broker","tags":"administrator"}`)
	t.Cleanup(func() { callManagement(t, http.MethodDelete, "users/"+user, "") })
	callManagement(t, http.MethodPut, "permissions/"+escapedVHost(t, rig)+"/"+user,
		`{"configure":".*","write":".*","read":".*"}`)
	broker.User = url.UserPassword(user, mark+"broker")
	management.User = broker.User

	maps.Copy(rig.Env, harness.Env{
		"AMQP_URL": broker.String(), "MANAGEMENT_URL": management.String(),
		"STORE_URL": "redis://:" + mark + "store@" + valkey.Addr(), "CONSOLE_TOKENS": "ops:" + mark + "console-token",
		"LOG_LEVEL": "debug", "METRICS_INTERVAL": "1s", "SOURCE_GITLAB_SECRETS": mark + "source," + mark + "older",
	})
	hosts := map[string]string{"billing": rig.Downstream.Listener.Addr().String(), "dead": harness.FreeAddr(t)}
	for route, host := range hosts {
		rig.Route(route, harness.Env{
			"URL":     fmt.Sprintf("http://app:%[1]sbasic@%s/in/%[1]spathtoken?token=%[1]squery", mark, host),
			"SECRETS": "whsec_" + markedKey, "HEADERS": "X-Token:Bearer " + mark + "header",
			"RETRY": "100ms", "PAUSE": "false",
		})
	}
	return rig, valkey
}

func mustParse(t *testing.T, text string) *url.URL {
	t.Helper()
	parsed, err := url.Parse(text)
	require.NoError(t, err)
	return parsed
}

func postMarked(t *testing.T, target, body string, header http.Header) (status int) {
	t.Helper()
	req, err := http.NewRequest(http.MethodPost, target, strings.NewReader(body))
	require.NoError(t, err)
	req.Header, req.Close = header, true
	resp, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	return resp.StatusCode
}

// markedCommands are those that need no worker, in an order in which each has something to do and succeeds.
func markedCommands(export string) [][]string {
	var commands [][]string
	for _, line := range []string{
		"version", "config", "config --json", "status", "status --json",
		"dlq list", "dlq list --json", "dlq stats", "dlq show broken", "dlq show broken --json",
		"dlq export --route billing --out " + export, "dlq import " + export,
		"dlq replay --route billing --dry-run",
		"dlq purge --route dead --yes --no-export", "send invoice.paid",
		"topology plan", "topology apply", "topology export", "topology migrate --route billing",
	} {
		commands = append(commands, strings.Fields(line))
	}
	return commands
}

func TestNoSecretOrBodyIsShown(t *testing.T) {
	t.Parallel()
	rig, valkey := markedRig(t)
	rig.Downstream.Handle(func(w http.ResponseWriter, call harness.Call) {
		if strings.HasSuffix(call.Key(), "echo") && call.Nth > 1 {
			return
		}
		w.WriteHeader(http.StatusInternalServerError)
		if strings.HasSuffix(call.Key(), "echo") { // An answer is kept with its event, but never logged.
			_, _ = w.Write(call.Body)
			return
		}
		fmt.Fprintln(w, call.Path, call.Header.Get("Authorization"), call.Header.Get("X-Token"))
	})
	worker := rig.Start()

	// GitLab's token is the secret itself, and so would show if a request's headers were passed on.
	for token, want := range map[string]int{"source": http.StatusOK, "wrong": http.StatusUnauthorized} {
		header := http.Header{"X-Gitlab-Token": {mark + token}, "X-Gitlab-Event": {"Push Hook"}, "Cookie": {mark + "cookie"}}
		status := postMarked(t, worker.IngressURL+"/hooks/gitlab?t="+mark, markedBody, header)
		assert.Equal(t, want, status)
	}
	for _, token := range []string{"console-token", "wrong"} {
		form := http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
		postMarked(t, worker.AdminURL+"/console/signin", "token="+mark+token, form)
	}
	notGzip := harness.Event("not-gzip", markedBody)
	notGzip.ContentEncoding = "gzip"
	rig.Publish("invoice.paid", harness.Event("echo", markedBody), harness.Event("broken", `{"a":`+mark+`body}`), notGzip)
	for _, parked := range append(rig.Parked("billing", 3), rig.Parked("dead", 4)...) {
		assertUnmarked(t, "a parked event's headers", fmt.Sprint(parked.Headers))
		assert.Contains(t, string(parked.Body), mark)
	}

	valkey.Kill()
	worker.WaitLog("the store is down")
	require.NoError(t, valkey.Start(t.Context()))
	rig.Broker.DeleteQueue(rig.Name("billing"))
	worker.WaitLog("cannot consume")
	worker.WaitReady()
	for _, path := range []string{"/metrics", "/readyz", "/healthz", "/console/"} {
		status, page := worker.Admin(path)
		assert.NotZero(t, status)
		assertUnmarked(t, path, page)
	}
	for _, line := range []string{"health", "send --source gitlab --type push"} {
		assert.Zero(t, runUnmarked(t, rig, worker.Env, strings.Fields(line)...), line)
	}
	runUnmarked(t, rig, nil, "dlq", "replay", "--route", "billing", "--yes") // They fail again, and it says how.
	worker.Stop()
	assertUnmarked(t, "the worker's log", worker.Output())

	export := filepath.Join(t.TempDir(), "export.jsonl")
	for _, args := range markedCommands(export) {
		assert.Zero(t, runUnmarked(t, rig, nil, args...), args)
	}
	dropRoute(rig, "dead", "billing")
	runUnmarked(t, rig, nil, "topology", "retire", "dead", "--match", "#", "--retry", "100ms") // It holds an event.

	require.NoError(t, os.WriteFile(export, []byte(`{"body": `+mark+"body}\n"), 0o600))
	assert.NotZero(t, runUnmarked(t, rig, nil, "dlq", "import", "--no-verify", export))
}

func TestNoSecretIsShownWhenItIsWrongOrItsServerIsAway(t *testing.T) {
	t.Parallel()
	rig, valkey := markedRig(t)
	wrong := func(name string) string { return strings.Replace(rig.Env[name], mark, mark+"wrong", 1) }
	away := "app:" + mark + "away@" + harness.FreeAddr(t)

	for name, settings := range map[string]harness.Env{
		"wrong":     {"AMQP_URL": wrong("AMQP_URL")},
		"away":      {"AMQP_URL": "amqp://" + away},
		"malformed": {"AMQP_URL": "amqp://app:" + mark + "#%zz@x", "STORE_URL": mark, "ROUTE_DEAD_URL": mark},
	} {
		for _, line := range []string{"status", "dlq list", "topology plan", "send x --timeout 1s"} {
			assert.NotZero(t, runUnmarked(t, rig, settings, strings.Fields(line)...), "%s: %s", name, line)
		}
	}
	for _, api := range []string{wrong("MANAGEMENT_URL"), "http://" + away, "http://app:" + mark + "/%zz@x"} {
		assert.NotZero(t, runUnmarked(t, rig, harness.Env{"MANAGEMENT_URL": api}, "topology", "plan"))
	}
	for complaint, settings := range map[string]harness.Env{
		"waiting for the broker": {"AMQP_URL": "amqp://" + away},
		"is wrong or missing":    {"STORE_URL": "redis://:" + mark + "wrong@" + valkey.Addr()},
	} {
		worker := rig.Launch(settings)
		worker.WaitLog(complaint)
		_, page := worker.Admin("/readyz")
		worker.Stop()
		assertUnmarked(t, complaint, page+worker.Output())
	}
}

func runUnmarked(t *testing.T, rig *harness.Rig, settings harness.Env, args ...string) (status int) {
	t.Helper()
	command := rig.Spawn(settings, markedBody, args...)
	status = command.Wait()
	assertUnmarked(t, strings.Join(args, " "), command.Output())
	return status
}
