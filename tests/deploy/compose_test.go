//go:build deploy

package deploy

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/app"
	"example.com/webhooks/internal/testenv"
)

// lastSteps is what a shutdown can take once SHUTDOWN_GRACE is over: the last acks, closing, and the last spans.
const lastSteps = 7 * time.Second

type composeService struct {
	Environment map[string]string
	StopGrace   string `json:"stop_grace_period"`
	Volumes     []struct{ Type, Source, Target string }
	Ports       []struct {
		HostIP string `json:"host_ip"`
	}
}

func testCompose(t *testing.T, image *containerImage) {
	// A copy without the developer's own .env, whose URLs are not ours to call.
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(repo(t, "deployments"))))
	require.NoError(t, os.RemoveAll(dir+"/compose/.env"))

	var project struct{ Services map[string]composeService }
	config := run(t, "docker-compose", "--file", dir+"/compose/compose.yaml", "config", "--format", "json")
	require.NoError(t, json.Unmarshal([]byte(config), &project))
	for name, service := range project.Services {
		for _, port := range service.Ports {
			assert.Equal(t, "127.0.0.1", port.HostIP, "%s has a public password", name)
		}
		for _, volume := range service.Volumes {
			if volume.Type == "bind" {
				assert.FileExists(t, volume.Source, "Docker would make an empty folder of it")
			}
		}
	}

	worker, broker := project.Services["webhooks"], project.Services["rabbitmq"].Environment
	var env []string
	for name, value := range worker.Environment {
		env = append(env, name+"="+value)
	}
	grace, err := time.ParseDuration(worker.StopGrace)
	require.NoError(t, err)
	assert.GreaterOrEqual(t, grace, load(t, image, env).ShutdownGrace+lastSteps)

	s, database := newSite(t), project.Services["postgres"].Environment
	env = relocate(t, env,
		"amqp://"+broker["RABBITMQ_DEFAULT_USER"]+":"+broker["RABBITMQ_DEFAULT_PASS"]+"@rabbitmq:5672/", testenv.AMQPURL(t),
		fmt.Sprintf("postgres://%s:%s@postgres:5432/%[1]s", database["POSTGRES_USER"], database["POSTGRES_PASSWORD"]),
		testenv.PostgresURL(t),
		"http://downstream", s.Downstream.URL)
	image.container(t, append(env, s.local()...)).mainJob(t, s)
}

// load reads the settings as the image's process would.
func load(t *testing.T, image *containerImage, env []string) app.Settings {
	t.Helper()
	settings, err := app.LoadSettings(append(append([]string{}, image.config.Env...), env...), nil)
	require.NoError(t, err)
	assert.Empty(t, settings.Warnings)
	assert.False(t, settings.Store.Embedded(), "replicas need a shared store")
	return settings
}

// relocate swaps each of a deployment's servers for the test's, and requires that no other is left.
func relocate(t *testing.T, env []string, fromTo ...string) (moved []string) {
	t.Helper()
	for _, variable := range env {
		local := strings.NewReplacer(fromTo...).Replace(variable)
		require.False(t, strings.Contains(variable, "://") && local == variable, "no stand-in for %s", variable)
		moved = append(moved, local)
	}
	return moved
}
