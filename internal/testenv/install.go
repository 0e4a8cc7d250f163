package testenv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

var errNoMicromamba = errors.New("micromamba is not on PATH, and it installs the private RabbitMQ and Valkey. " +
	"Get it with `brew install micromamba`, or as https://mamba.readthedocs.io shows")

// install gets a conda-forge package, such as rabbitmq-server=4.2, and returns the folder of its programs. conda-forge
// has several versions of RabbitMQ side by side, for Linux and macOS, and needs neither root nor a daemon.
func install(ctx context.Context, spec string) (bin string, err error) {
	tools, err := lockTools()
	if err != nil {
		return "", err
	}
	defer tools.Close()
	prefix := filepath.Join(tools.Name(), strings.ReplaceAll(spec, "=", "-"))
	bin = filepath.Join(prefix, "bin")

	// The receipt is written last and names the prefix, so a broken or moved installation is made again.
	receipt := filepath.Join(prefix, "installed-at")
	if at, _ := os.ReadFile(receipt); string(at) == prefix {
		return bin, nil
	}
	// Its own installer makes micromamba a shell function, and leaves the program's path in MAMBA_EXE.
	micromamba, err := exec.LookPath(cmp.Or(os.Getenv("MAMBA_EXE"), "micromamba"))
	if err != nil {
		return "", errNoMicromamba
	}
	if err := os.RemoveAll(prefix); err != nil {
		return "", err
	}
	out, err := exec.CommandContext(ctx, micromamba, "create", "--yes", "--quiet", "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge", spec).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("install %s from conda-forge: %w\n%s", spec, err, out)
	}
	return bin, os.WriteFile(receipt, []byte(prefix), 0o600)
}

// lockTools opens the folder that servers are installed in, and holds it until it is closed: packages are tested in
// parallel.
func lockTools() (*os.File, error) {
	path := os.Getenv(EnvTools)
	if path == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return nil, err
		}
		path = filepath.Join(cache, "webhooks-servers")
	}
	if !filepath.IsAbs(path) || strings.Contains(path, " ") { // RabbitMQ's scripts would split it
		return nil, fmt.Errorf("cannot install servers in %q: set %s to a full path with no space", path, EnvTools)
	}
	if err := os.MkdirAll(path, 0o750); err != nil {
		return nil, err
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, nil
}

// Root returns the top folder of the repository that holds the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("no go.mod here or above: run this inside the repository")
}
