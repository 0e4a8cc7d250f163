package testenv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

// program says what each way of getting a server calls it.
type program struct {
	commands []string // any of these will do; conda-forge and the image have the first

	// RabbitMQ's version is in the name of one of its plugins. Nil stands for any version.
	wanted, tolerated *regexp.Regexp

	conda, image, apt, brew string // conda and image may be empty

	refusesRoot bool
}

// source is where a server runs from: folders to put on PATH, or a Docker image.
type source struct {
	command string
	dirs    []string
	env     []string
	image   string
}

// find takes the first way that works. Those that cannot choose a version come last.
func (p program) find(ctx context.Context) (source, error) {
	if from, err := p.installed(p.wanted); err == nil {
		return from, nil
	}
	tools, err := lockTools(p.runsAsNobody())
	if err != nil {
		return source{}, err
	}
	defer tools.Close()

	var failures []error
	for _, way := range []struct {
		name string
		get  func() (source, error)
	}{
		{"conda-forge", func() (source, error) { return p.fromConda(ctx, tools.Name()) }},
		{"Docker", func() (source, error) { return p.fromDocker(ctx) }},
		{"this machine", func() (source, error) { return p.installed(p.tolerated) }},
		{"apt", func() (source, error) { return p.fromApt(ctx, tools.Name()) }},
		{"Homebrew", func() (source, error) { return p.fromBrew(ctx) }},
	} {
		from, err := way.get()
		if err == nil {
			return from, nil
		}
		failures = append(failures, fmt.Errorf("  %s: %w", way.name, err))
	}
	return source{}, fmt.Errorf("cannot get %s. Install micromamba, with `brew install micromamba` or as "+
		"https://mamba.readthedocs.io shows, or start Docker. What was tried:\n%w", p.commands[0], errors.Join(failures...))
}

// installed also looks where packages put servers off PATH. Debian's RabbitMQ on PATH runs only the system's own node.
func (p program) installed(version *regexp.Regexp) (source, error) {
	offPath := []string{"/opt/homebrew/sbin", "/usr/local/sbin"}
	for _, brew := range []string{"/opt/homebrew", "/usr/local"} {
		offPath = append(offPath, filepath.Join(brew, "opt", p.brew, "bin"))
	}
	return p.lookIn(slices.Concat(filepath.SplitList(os.Getenv("PATH")), debianDirs(""), offPath), version)
}

// debianDirs returns the folders under root in which Debian's packages keep servers.
func debianDirs(root string) []string {
	postgres, _ := filepath.Glob(root + "/usr/lib/postgresql/*/bin")
	slices.Reverse(postgres) // the newest first
	return append(postgres, root+"/usr/lib/rabbitmq/bin", root+"/usr/sbin")
}

func (p program) lookIn(dirs []string, version *regexp.Regexp) (source, error) {
	suits := func(plugin os.DirEntry) bool { return version.MatchString(plugin.Name()) }
	for _, dir := range dirs {
		for _, command := range p.commands {
			target, err := filepath.EvalSymlinks(filepath.Join(dir, command))
			if err != nil || !filepath.IsAbs(target) {
				continue
			}
			plugins, _ := os.ReadDir(filepath.Join(target, "../../plugins"))
			if version == nil || slices.ContainsFunc(plugins, suits) {
				return source{command: command, dirs: []string{filepath.Dir(target), dir}}, nil
			}
		}
	}
	return source{}, errors.New("has no suitable version")
}

func (p program) fromConda(ctx context.Context, tools string) (source, error) {
	if p.conda == "" {
		return source{}, errors.New("has no such package")
	}
	prefix := filepath.Join(tools, strings.ReplaceAll(p.conda, "=", "-"))
	// Its own installer makes micromamba a shell function, and leaves the program's path in MAMBA_EXE.
	err := installOnce(ctx, prefix, cmp.Or(os.Getenv("MAMBA_EXE"), "micromamba"),
		"create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge", p.conda)
	return source{command: p.commands[0], dirs: []string{filepath.Join(prefix, "bin")}}, err
}

// aptUnpack puts the package $2, and what it needs that the machine lacks, in the folder $1. Installing it would take
// root, and would start a service.
const aptUnpack = `
mkdir -p "$1/apt/archives/partial" "$1/apt/lists/partial"
cd "$1"
private="-qq -o Debug::NoLocking=true -o Dir::Cache=$1/apt -o Dir::State::Lists=$1/apt/lists"
apt-get $private update
apt-get $private install --download-only --reinstall --no-install-recommends "$2"
for package in apt/archives/*.deb; do dpkg --extract "$package" .; done
rm -r apt
if [ -f usr/lib/erlang/bin/erl ]; then sed -i "s|/usr/lib/erlang|$1&|" usr/lib/erlang/bin/erl; fi`

func (p program) fromApt(ctx context.Context, tools string) (source, error) {
	if _, err := exec.LookPath("apt-get"); err != nil {
		return source{}, err
	}
	prefix := filepath.Join(tools, "apt-"+p.apt)
	if err := installOnce(ctx, prefix, "sh", "-ec", aptUnpack, "sh", prefix, p.apt); err != nil {
		return source{}, err
	}
	from, err := p.lookIn(append(debianDirs(prefix), prefix+"/usr/bin"), p.tolerated)
	libraries, _ := filepath.Glob(prefix + "/usr/lib/*-linux-*")
	from.dirs = append(from.dirs, prefix+"/usr/lib/erlang/bin")
	from.env = []string{"LD_LIBRARY_PATH=" + strings.Join(libraries, ":"), "ERL_LIBS=" + prefix + "/usr/lib/erlang/lib"}
	return from, err
}

// fromBrew starts no service: only `brew services` does.
func (p program) fromBrew(ctx context.Context) (source, error) {
	if err := run(ctx, "brew", "install", p.brew); err != nil {
		return source{}, err
	}
	return p.installed(p.tolerated)
}

// installOnce runs a command that fills the folder prefix, unless one has. The receipt is written last and names the
// folder, so a broken or moved installation is made again.
func installOnce(ctx context.Context, prefix, name string, args ...string) error {
	receipt := filepath.Join(prefix, "installed-at")
	if at, _ := os.ReadFile(receipt); string(at) == prefix {
		return nil
	}
	if err := os.RemoveAll(prefix); err != nil {
		return err
	}
	if err := run(ctx, name, args...); err != nil {
		return err
	}
	return os.WriteFile(receipt, []byte(prefix), 0o600)
}

func run(ctx context.Context, name string, args ...string) error {
	out, err := exec.CommandContext(ctx, name, args...).CombinedOutput()
	if err != nil && len(out) > 0 {
		return fmt.Errorf("%w: %s", err, strings.TrimSpace(string(out)))
	}
	return err
}

// lockTools opens the folder that servers are installed in, and holds it until it is closed: packages are tested in
// parallel.
func lockTools(forNobody bool) (*os.File, error) {
	path := os.Getenv(EnvTools)
	if path == "" {
		cache, err := os.UserCacheDir()
		if forNobody {
			cache = cacheForNobody
		} else if err != nil {
			return nil, err
		}
		path = filepath.Join(cache, "webhooks-servers")
	}
	if !filepath.IsAbs(path) || strings.Contains(path, " ") { // RabbitMQ's scripts would split it
		return nil, fmt.Errorf("cannot install servers in %q: set %s to a full path with no space", path, EnvTools)
	}
	if err := os.MkdirAll(path, 0o755); err != nil {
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
