//go:build deploy

package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestArchiveRunsOutsideTheCheckout(t *testing.T) {
	t.Parallel()
	dist, home := t.TempDir(), t.TempDir()
	run(t, "make", "dist", "DIST="+dist, "VERSION=v1.2.3", "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
	run(t, "sh", "-c", `cd "$1" && sha256sum --check SHA256SUMS`, "sh", dist)

	name := "webhooks_v1.2.3_" + runtime.GOOS + "_" + runtime.GOARCH
	run(t, "tar", "-xzf", filepath.Join(dist, name+".tar.gz"), "-C", home)
	for _, file := range []string{
		"LICENSE", "docs/runbook.md", "configs/production.env", "deployments/rabbitmq/permissions.json",
	} {
		assert.FileExists(t, filepath.Join(home, name, file))
	}
	binary := filepath.Join(home, name, "webhooks")
	assert.Contains(t, run(t, binary, "version"), "v1.2.3")
	runInstalled(t, binary)
}

func TestCloneInstallsAndRuns(t *testing.T) {
	t.Parallel()
	origin, clone, bin := t.TempDir(), t.TempDir(), t.TempDir()

	// The origin is what a commit of the working tree would hold, so a file that Git ignores cannot help the build.
	run(t, "git", "init", "--quiet", "--bare", origin)
	git := []string{"--git-dir", origin, "--work-tree", ".", "-c", "user.name=test", "-c", "user.email=test@localhost"}
	run(t, "git", append(git, "add", "--all")...)
	run(t, "git", append(git, "commit", "--quiet", "--no-gpg-sign", "--no-verify", "--message", "Test")...)
	run(t, "git", "clone", "--quiet", "file://"+origin, clone)

	install := exec.Command("go", "install", "-trimpath", "./cmd/webhooks")
	install.Dir, install.Env = clone, append(os.Environ(), "GOBIN="+bin)
	output(t, install)
	assert.NoError(t, os.RemoveAll(clone))
	runInstalled(t, filepath.Join(bin, "webhooks"))
}

// runInstalled runs the main job in an empty folder, with nothing in the environment but the settings.
func runInstalled(t *testing.T, binary string) {
	t.Helper()
	s, dir := newSite(t), t.TempDir()
	command := func(args ...string) *exec.Cmd {
		cmd := exec.Command(binary, args...)
		cmd.Dir, cmd.Env = dir, s.minimal(t)
		return cmd
	}
	s.mainJob(t, command("run"), command)
}
