package settings_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"example.com/webhooks/internal/settings"
)

const envFile = `WEBHOOKS_BARE=a$1B#c
# a comment

export WEBHOOKS_DOUBLE="a$1B #c" # a comment
  WEBHOOKS_SINGLE = 'a$1B#c'
webhooks_match=github.#
WEBHOOKS_COMMENTED=10s	# a comment
WEBHOOKS_EMPTY= # a comment
WEBHOOKS_BLANK=	; a comment
WEBHOOKS_ALL=# # a comment
WEBHOOKS_QUOTED="# no comment"
WEBHOOKS_PATH=C:\data\new\
WEBHOOKS_TWICE=first
WEBHOOKS_TWICE=%(last)s==
WEBHOOKS_HEADERS="Authorization: Bearer a:b
X-List: x, y"
WEBHOOKS_REAL=from the file`

func TestLoadFile(t *testing.T) {
	want := map[string]string{
		"BARE": "a$1B#c", "DOUBLE": "a$1B #c", "SINGLE": "a$1B#c", "MATCH": "github.#", "COMMENTED": "10s", "EMPTY": "",
		"BLANK": "", "ALL": "#", "QUOTED": "# no comment",
		"PATH": `C:\data\new\`, "TWICE": "%(last)s==", "HEADERS": "Authorization: Bearer a:b\nX-List: x, y", "REAL": "real",
	}
	windows := strings.ReplaceAll(envFile, "\n", "\r\n")
	powerShell, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	require.NoError(t, err)

	forms := map[string]string{"plain": envFile, "BOM and CRLF": "\uFEFF" + windows, "UTF-16": powerShell}
	for name, content := range forms {
		t.Run(name, func(t *testing.T) {
			for variable := range want {
				t.Setenv(settings.Prefix+variable, "")
			}
			t.Setenv("WEBHOOKS_REAL", "real")
			require.NoError(t, settings.LoadFile(writeFile(t, content)))
			for variable, value := range want {
				assert.Equal(t, value, os.Getenv(settings.Prefix+variable), variable)
			}
		})
	}
}

func TestLoadFileNeverQuotesABadLine(t *testing.T) {
	t.Parallel()
	for content, want := range map[string]string{
		"A=1\n\nX-Key: hunter2\n":      "line 3 is not NAME=value",
		"A=1\nX-Key: hunter2==\n":      "line 2 is not NAME=value",
		"A=1\nX-Key: hunter2 = 1\n#\n": "line 2 is not NAME=value",
		"A=\"hunter2\nB=2\n":           "a quote is never closed",
		"A='hunter2\nB=2\n":            "the value of A has quotes",
		`A="hunter2" # see "B"`:        "the value of A has quotes",
	} {
		err := settings.LoadFile(writeFile(t, content))
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
