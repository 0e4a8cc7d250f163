// Package tests runs the real binary against real servers, and looks only at what a user could see.
package tests

import (
	"flag"
	"testing"

	"example.com/webhooks/internal/testenv"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them run at once than there are cores. The command line still overrides it.
	_ = flag.Set("test.parallel", "8")
	testenv.Main(m)
}
