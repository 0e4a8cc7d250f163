package webhook

import (
	"fmt"
	"regexp"
)

// Unrouted names the queue of events that matched no route, so no route can take the name.
const Unrouted = "unrouted"

var namePattern = regexp.MustCompile(`^[a-z][a-z0-9_]{0,63}$`)

// CheckName reports whether a route or a source may have this name, which becomes part of queue and variable names.
func CheckName(name string) error {
	switch {
	case !namePattern.MatchString(name):
		return fmt.Errorf("the name %q must start with a letter and have at most 64 lower-case letters, digits "+
			"and underscores", name)
	case name == Unrouted || name == "none" || name == "all":
		return fmt.Errorf("the name %q is reserved", name)
	}
	return nil
}
