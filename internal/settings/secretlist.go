package settings

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// SecretList is a setting that holds several secrets, such as the new and the old one during a rotation.
type SecretList []string

// shortestListed is the least length of a secret that shares its line. A shorter one is more likely part of a secret
// that holds a comma, and would be a key that anyone could guess.
const shortestListed = 8

// listedSecret matches up to the next comma that separates. Neither \, nor the comma in v1,whsec_ does: Supabase
// issues its secrets in that form.
var listedSecret = regexp.MustCompile(`(?:\bv1,\s*whsec_|\\,|[^,])+`)

// UnmarshalText splits at line breaks and commas, and drops the space around each secret. The error quotes none.
func (l *SecretList) UnmarshalText(text []byte) error {
	var list SecretList
	for line := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == '\n' || r == '\r' }) {
		var secrets []string
		for _, entry := range listedSecret.FindAllString(line, -1) {
			if secret := strings.TrimSpace(strings.TrimPrefix(entry, "\uFEFF")); secret != "" {
				secrets = append(secrets, strings.ReplaceAll(secret, `\,`, ","))
			}
		}
		short := slices.IndexFunc(secrets, func(secret string) bool { return len(secret) < shortestListed })
		if short >= 0 && len(secrets) > 1 {
			return fmt.Errorf(`entry %d has fewer than %d characters: a comma separates secrets, so write one that is `+
				`part of a secret as \,`, len(list)+short+1, shortestListed)
		}
		list = append(list, secrets...)
	}
	for _, secret := range list {
		remember(secret) // with its commas, it differs from the text that the loader saw
	}
	*l = list
	return nil
}
