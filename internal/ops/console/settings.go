package console

import (
	"fmt"
	"regexp"
	"strings"

	"example.com/webhooks/internal/settings"
)

// Settings turns the console on.
type Settings struct {
	Tokens settings.SecretList `env:"CONSOLE_TOKENS" secret:"true" doc:"Turns on the console at /console/ of the admin address: a comma list of name:token. The name goes into the audit log."`
}

const shortestToken = 16

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}$`)

// Problems returns what is wrong with the settings, by variable name.
func (s Settings) Problems() map[string]error {
	_, err := s.keys()
	return map[string]error{"CONSOLE_TOKENS": err}
}

// key is one way in. A name may have several, while a token is being replaced.
type key struct{ name, token string }

// keys parses the tokens. Its errors quote nothing, since what stands for a name may be a token.
func (s Settings) keys() (keys []key, err error) {
	seen := map[string]bool{}
	for i, entry := range s.Tokens {
		name, token, found := strings.Cut(entry, ":")
		k := key{strings.TrimSpace(name), strings.TrimSpace(token)}
		switch {
		case !found || !namePattern.MatchString(k.name):
			return nil, fmt.Errorf("entry %d is not name:token, with a name of letters, digits and _.@-", i+1)
		case len(k.token) < shortestToken:
			return nil, fmt.Errorf("token %d has fewer than %d characters; `openssl rand -hex 16` makes one", i+1, shortestToken)
		case seen[k.token]:
			return nil, fmt.Errorf("token %d repeats another, so the audit log could not tell their owners apart", i+1)
		}
		keys, seen[k.token] = append(keys, k), true
	}
	return keys, nil
}
