package allowlist

import (
	"regexp"
	"strings"
)

var traceparentPattern = regexp.MustCompile(`^00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$`)

// isTraceparent applies W3C Trace Context, in which an id of all zeros is invalid.
func isTraceparent(value string) bool {
	return traceparentPattern.MatchString(value) &&
		strings.Trim(value[3:35], "0") != "" && strings.Trim(value[36:52], "0") != ""
}
