package settings

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/caarlos0/env/v11"
)

// Problems is what is wrong with the settings, by the full name of each variable.
type Problems map[string]error //nolint:errname // it is a list, and reads as one

func (p Problems) Error() string {
	var text strings.Builder
	text.WriteString("bad settings:")
	for _, name := range slices.Sorted(maps.Keys(p)) {
		fmt.Fprintf(&text, "\n  %s: %s", name, Scrub(p[name].Error()))
	}
	return text.String()
}

// Check returns what is wrong with settings that a program filled in itself, or nil.
func Check(s interface{ Problems() map[string]error }) error {
	if problems := s.Problems(); len(problems) > 0 {
		return Problems(problems)
	}
	return nil
}

// inPlainWords puts an error of caarlos0/env in the operator's terms.
func inPlainWords(err error, v Variable, text string) error {
	if errors.Is(err, env.VarIsNotSetError{}) || errors.Is(err, env.EmptyVarError{}) {
		return errors.New("is required")
	}
	failure, ok := errors.AsType[env.ParseError](err)
	if !ok {
		return err
	}
	message := failure.Err.Error()
	if number, ok := errors.AsType[*strconv.NumError](failure.Err); ok {
		message = fmt.Sprintf("%q is not a valid %v", number.Num, failure.Type.Kind())
	}
	if v.Secret && text != "" {
		// Scrub passes over very short secrets, and no parser's habit of quoting its input may reveal one.
		message = strings.ReplaceAll(message, strconv.Quote(text), "the value")
	}
	return errors.New(message)
}

// Nearest returns the candidate that name is most likely a typo for, and how many edits apart they are.
func Nearest(name string, candidates []string) (nearest string, edits int) {
	for _, candidate := range candidates {
		if distance := levenshtein.ComputeDistance(name, candidate); nearest == "" || distance < edits {
			nearest, edits = candidate, distance
		}
	}
	return nearest, edits
}
