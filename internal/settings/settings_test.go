package settings_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/settings"
)

type database struct {
	URL  string `env:"URL" secret:"true"`
	Pool int    `env:"POOL" envDefault:"4"`
}

func (d database) Problems() map[string]error {
	if d.Pool < 1 {
		return map[string]error{"POOL": errors.New("must be at least 1")}
	}
	return nil
}

type sample struct {
	Wait     time.Duration `env:"WAIT" envDefault:"1m" doc:"How long."`
	Eager    bool          `env:"EAGER" envDefault:"true"`
	Keys     []string      `env:"KEYS" secret:"true"`
	PIN      int           `env:"PIN" secret:"true"`
	Database database      `envPrefix:"DB_"`
}

func load(target any, environ ...string) *settings.Loader {
	loader := settings.NewLoader(environ)
	loader.Load("", target)
	return loader
}

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestVariableBeatsValueInStructWhichBeatsTag(t *testing.T) {
	t.Parallel()
	got := sample{Wait: time.Hour, Database: database{Pool: 9}}
	require.NoError(t, load(&got, "WEBHOOKS_DB_POOL=2", "WEBHOOKS_WAIT=  ", "WAIT=1s").Err())
	assert.Equal(t, sample{Wait: time.Hour, Eager: true, Database: database{Pool: 2}}, got)
}

func TestValuesAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	var got sample
	require.NoError(t, load(&got, "webhooks_wait= 30 S\r", "WEBHOOKS_EAGER=No", "WEBHOOKS_KEYS= a, b ,,\nc,").Err())
	assert.Equal(t, sample{Wait: 30 * time.Second, Keys: []string{"a", "b", "c"}, Database: database{Pool: 4}}, got)
}

func TestAListMayHaveItsOwnSeparator(t *testing.T) {
	t.Parallel()
	var got struct {
		Names []string        `env:"NAMES" envSeparator:";"`
		Waits []time.Duration `env:"WAITS" envSeparator:"|"`
		Flags []bool          `env:"FLAGS" envSeparator:" "`
		Ports []int           `env:"PORTS" envDefault:"1"`
		Quota map[string]int  `env:"QUOTA" envDefault:"z:9"`
	}
	require.NoError(t, load(&got, "WEBHOOKS_NAMES=a,b ;; c\r\nd;", "WEBHOOKS_WAITS=7d | 30 S", "WEBHOOKS_FLAGS=yes  off",
		"WEBHOOKS_PORTS=80, 443,", "WEBHOOKS_QUOTA=a:1, b:2,").Err())
	assert.Equal(t, []string{"a,b", "c", "d"}, got.Names)
	assert.Equal(t, []time.Duration{168 * time.Hour, 30 * time.Second}, got.Waits)
	assert.Equal(t, []bool{true, false}, got.Flags)
	assert.Equal(t, []int{80, 443}, got.Ports)
	assert.Equal(t, map[string]int{"a": 1, "b": 2}, got.Quota)
}

func TestEveryProblemIsListedByName(t *testing.T) {
	t.Parallel()
	err := load(new(sample), "WEBHOOKS_WAIT=30", "WEBHOOKS_EAGER=maybe", "WEBHOOKS_PIN=x1", "WEBHOOKS_DB_POOL=0").Err()
	assert.EqualError(t, err, `bad settings:
  WEBHOOKS_DB_POOL: must be at least 1
  WEBHOOKS_EAGER: "maybe" is neither true nor false
  WEBHOOKS_PIN: the value is not a valid int
  WEBHOOKS_WAIT: "30" is not a duration such as 500ms, 30s, 5m, 48h or 7d`)
}

func TestLoadReadsTheProcessEnvironment(t *testing.T) {
	type client struct {
		Token string `env:"TOKEN,required" secret:"true"`
	}
	t.Setenv("WEBHOOKS_CRM_TOKEN", " ")
	_, err := settings.Load[client]("CRM_")
	require.ErrorContains(t, err, "WEBHOOKS_CRM_TOKEN: is required")

	t.Setenv("WEBHOOKS_CRM_TOKEN_FILE", writeFile(t, "\uFEFFa$1B#c-crm\r\n"))
	got, err := settings.Load[client]("CRM_")
	require.NoError(t, err)
	assert.Equal(t, "a$1B#c-crm", got.Token)
	assert.Equal(t, "refused ***", settings.Scrub("refused a$1B#c-crm"))
}

func TestSecretFileProblems(t *testing.T) {
	t.Parallel()
	for want, environ := range map[string][]string{
		"keep one":     {"WEBHOOKS_KEYS=a", "WEBHOOKS_KEYS_FILE=" + writeFile(t, "b")},
		"it is empty":  {"WEBHOOKS_KEYS_FILE=" + writeFile(t, "\n")},
		"no such file": {"WEBHOOKS_KEYS_FILE=whsec_misplaced"},
		"larger than":  {"WEBHOOKS_KEYS_FILE=" + writeFile(t, string(make([]byte, 1<<20+1)))},
	} {
		err := load(new(sample), environ...).Err()
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, "WEBHOOKS_KEYS_FILE")
		assert.NotContains(t, err.Error(), "whsec_misplaced")
	}
}

func TestVariablesDescribeWhatIsInEffect(t *testing.T) {
	t.Parallel()
	assert.Equal(t, []settings.Variable{
		{Name: "WAIT", Value: "1m", Doc: "How long."},
		{Name: "EAGER", Value: "false", Set: true},
		{Name: "KEYS", Value: "***", Set: true, Secret: true},
		{Name: "PIN", Secret: true},
		{Name: "DB_URL", Secret: true},
		{Name: "DB_POOL", Value: "4"},
	}, load(new(sample), "WEBHOOKS_EAGER=0", "WEBHOOKS_KEYS=k").Variables())
}

func TestOnlyTheSchemeAndHostOfASecretURLAreShown(t *testing.T) {
	t.Parallel()
	for value, want := range map[string]string{
		"https://a.test/in/t0ken?key=t0ken":       "https://a.test/***",
		"amqp://u:p@a.test:1/, amqp://u:p@b.test": "amqp://***@a.test:1,amqp://***@b.test",
		"amqp://user:123#rest@a.test":             "***",
		"amqp://user:123/rest@a.test":             "***",
		"amqp://user:123,rest@a.test":             "***",
		"host=a.test password=x":                  "***",
	} {
		assert.Equal(t, want, load(new(database), "WEBHOOKS_URL="+value).Variables()[0].Value, value)
	}
}

func TestScrubMasksThePartsOfASecret(t *testing.T) {
	t.Parallel()
	load(new(sample),
		"WEBHOOKS_DB_URL=https://ann:p%23ssw0rd@a.test/in/T0123456789abc?key=query-token,"+
			"amqp://webhooks:webhooks@b.test/production",
		"WEBHOOKS_KEYS=rotated,rotated-twice\nAuthorization: Bearer header-token")
	for _, secret := range []string{
		"p#ssw0rd", "p%23ssw0rd", "T0123456789abc", "/in/T0123456789abc?key=query-token", "query-token",
		"rotated-twice", "Bearer header-token", "header-token",
	} {
		assert.Equal(t, "<***>", settings.Scrub("<"+secret+">"))
	}
	assert.Equal(t, "Basic ***", settings.Scrub("Basic YW5uOnAjc3N3MHJk"))
	assert.Equal(t, "***", settings.NewMasker("first-shared", "shared-second").Mask("first-shared-second"))
	const harmless = "queue webhooks.billing in /production on b.test"
	assert.Equal(t, harmless, settings.Scrub(harmless))
}
