package testenv

import (
	"errors"
	"os/exec"
	"testing"
)

var errNoChromium = errors.New("the console's test drives a browser, and neither Chromium nor Chrome is installed. " +
	"Get one with `sudo apt-get install chromium` or `brew install --cask google-chrome`")

// Chromium returns the path of the machine's Chromium or Chrome.
func Chromium(tb testing.TB) string {
	tb.Helper()
	return need(tb, findChromium)
}

func findChromium() (string, error) {
	for _, name := range []string{
		"google-chrome", // first, since Ubuntu denies a sandbox to most builds of Chromium
		"chromium", "chromium-browser",
		"/Applications/Chromium.app/Contents/MacOS/Chromium",
		"/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
	} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errNoChromium
}
