//go:build deploy

// Package deploy runs what is shipped: the image, the manifests' settings, the archive, the alerts and the dashboard.
// `make check-deploy` installs the programs that it needs, and runs it.
package deploy

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/testenv"
	"example.com/webhooks/tests/harness"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// repo returns the path of a file in the repository.
func repo(t *testing.T, path string) string {
	t.Helper()
	root, err := testenv.Root()
	require.NoError(t, err)
	return filepath.Join(root, path)
}

// run runs a program to its end in the repository's top folder, and returns what it printed.
func run(t *testing.T, name string, args ...string) string {
	t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Dir = repo(t, ".")
	return output(t, cmd)
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%v\n%s%s", cmd.Args, out, &stderr)
	return strings.TrimSpace(string(out))
}

// site is this machine's stand-in for a deployment: a namespace, a downstream and two loopback ports.
type site struct {
	*harness.Rig
	admin, ingress string
}

func newSite(t *testing.T) site {
	t.Helper()
	return site{Rig: harness.New(t), admin: harness.FreeAddr(t), ingress: harness.FreeAddr(t)}
}

// local returns the only variables that the tests add to a deployment's own.
func (s site) local() []string {
	return []string{
		"WEBHOOKS_NAMESPACE=" + s.Namespace, "WEBHOOKS_ADMIN_ADDR=" + s.admin, "WEBHOOKS_HTTP_ADDR=" + s.ingress,
	}
}

// minimal returns the least that the main job needs.
func (s site) minimal(t *testing.T) []string {
	t.Helper()
	return append(s.local(),
		"WEBHOOKS_AMQP_URL="+testenv.AMQPURL(t),
		"WEBHOOKS_SOURCE_STRIPE_SECRETS=whsec_for_the_test",
		"WEBHOOKS_ROUTE_BILLING_URL="+s.Downstream.URL,
		"WEBHOOKS_ROUTE_BILLING_MATCH=stripe.invoice.*")
}

// mainJob starts a worker with the source stripe and the route billing. A signed event must be delivered once though
// it is sent twice, one that the downstream rejects must be parked, and SIGTERM must end the worker cleanly.
func (s site) mainJob(t *testing.T, worker *exec.Cmd, command func(args ...string) *exec.Cmd) {
	t.Helper()
	process := harness.StartProcess(t, worker)
	harness.Eventually(t, "the health check to pass", func() bool {
		require.True(t, process.Running(), "the worker has ended")
		return s.status("/readyz") == http.StatusOK
	})
	assert.Equal(t, "ready", output(t, command("health")))

	send := func(body string) {
		cmd := command("send", "--source", "stripe")
		cmd.Stdin = strings.NewReader(body)
		output(t, cmd)
	}
	const paid = `{"id":"evt_1","type":"invoice.paid"}`
	send(paid)
	assert.JSONEq(t, paid, string(s.Downstream.WaitCalls(1)[0].Body))
	send(paid)
	process.WaitLog("duplicate")

	s.Downstream.Answer(http.StatusUnprocessableEntity)
	send(`{"id":"evt_2","type":"invoice.paid"}`)
	assert.Equal(t, "evt_2", s.Parked("billing", 1)[0].MessageId)
	assert.Len(t, s.Downstream.Calls(), 2)

	require.NoError(t, syscall.Kill(innermost(process.PID()), syscall.SIGTERM))
	assert.Zero(t, process.Wait())
}

// innermost returns the process's last descendant, or itself. Buildah would turn a SIGTERM of its own into SIGKILL.
func innermost(pid int) int {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		var child int
		text, _ := os.ReadFile(list)
		if _, err := fmt.Sscan(string(text), &child); err == nil {
			return innermost(child)
		}
	}
	return pid
}

func (s site) status(path string) int {
	answer, err := http.Get("http://" + s.admin + path)
	if err != nil {
		return 0
	}
	_ = answer.Body.Close()
	return answer.StatusCode
}
