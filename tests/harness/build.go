package harness

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/testenv"
)

const (
	mainPackage = "./cmd/webhooks"

	routesFile = "internal/handlers/routes.go"
	wiringFile = "internal/app/wire_gen.go"
)

// Edit changes one of the repository's files, for the compiler's eyes only.
type Edit struct{ File, Old, New string }

// replaceFunc takes a function's name from it, and leaves its body, which may be all that uses an import.
func replaceFunc(file, name, replacement string) Edit {
	return Edit{File: file, Old: "\nfunc " + name + "(", New: "\n" + replacement + "\nfunc _("}
}

// The project's own routes, middleware and dependencies are left out of every build. A route of yours could take the
// name of a test's, and a provider would ask for its database.
var (
	noRoutes     = replaceFunc(routesFile, "Routes", "func Routes(Deps) []webhook.Route { return nil }")
	noMiddleware = replaceFunc(routesFile, "Middleware",
		"func Middleware(Deps) []message.HandlerMiddleware { return nil }")
	noProviders = replaceFunc(wiringFile, "openDeps",
		`func openDeps(_, _ any, log *slog.Logger) (handlers.Deps, func(), error) {
			return handlers.Deps{Log: log}, func() {}, nil
		}`)
)

var builds sync.Map // each value is a func() (string, error)

// Build compiles a main package, such as "./cmd/webhooks", once for this process and returns the binary's path.
// The binary has the race detector if this program has.
func Build(t T, pkg string, edits ...Edit) string {
	t.Helper()
	return buildOnce(t, pkg, edited(t, append(edits, noRoutes, noMiddleware, noProviders)...))
}

// BuildWithRoutes compiles the worker with the given file, which has a function Routes, added to internal/handlers.
func BuildWithRoutes(t T, file string, edits ...Edit) string {
	t.Helper()
	overlay := edited(t, append(edits, replaceFunc(routesFile, "Routes", ""), noMiddleware, noProviders)...)
	overlay["internal/handlers/overlay.go"] = source(t, file)
	return buildOnce(t, mainPackage, overlay)
}

// edited returns the new text of each file that the edits name.
func edited(t T, edits ...Edit) map[string]string {
	t.Helper()
	root, err := testenv.Root()
	require.NoError(t, err)
	texts := map[string]string{}
	for _, e := range edits {
		if texts[e.File] == "" {
			texts[e.File] = source(t, filepath.Join(root, e.File))
		}
		require.Equal(t, 1, strings.Count(texts[e.File], e.Old), "the harness needs %q once in %s", e.Old, e.File)
		texts[e.File] = strings.Replace(texts[e.File], e.Old, e.New, 1)
	}
	return texts
}

func source(t T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	return string(text)
}

// buildOnce lays the overlay's texts over the repository's files of those names.
func buildOnce(t T, pkg string, overlay map[string]string) string {
	t.Helper()
	once, _ := builds.LoadOrStore(fmt.Sprint(pkg, overlay),
		sync.OnceValues(func() (string, error) { return build(pkg, overlay) }))
	binary, err := once.(func() (string, error))()
	require.NoError(t, err)
	return binary
}

func build(pkg string, overlay map[string]string) (string, error) {
	root, err := testenv.Root()
	if err != nil {
		return "", err
	}
	dir, _, err := testenv.TempDir()
	if err != nil {
		return "", err
	}
	// go test reuses a result until something the test opened changes, and it cannot see what the compiler opens.
	for _, sources := range []string{"cmd", "internal", pkg} {
		_ = filepath.WalkDir(filepath.Join(root, sources), func(string, fs.DirEntry, error) error { return nil })
	}

	info, ok := debug.ReadBuildInfo()
	race := ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	binary := filepath.Join(dir, filepath.Base(pkg))
	overlayFile, err := writeOverlay(dir, overlay)
	if err != nil {
		return "", err
	}
	cmd := exec.Command("go", "build", fmt.Sprintf("-race=%t", race), "-buildvcs=false", "-ldflags=-w",
		"-overlay", overlayFile, "-o", binary, pkg)
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", pkg, err, out)
	}
	return binary, nil
}

func writeOverlay(dir string, overlay map[string]string) (string, error) {
	replace := map[string]string{}
	for name, text := range overlay {
		replace[name] = filepath.Join(dir, strings.ReplaceAll(name, "/", "-"))
		if err := os.WriteFile(replace[name], []byte(text), 0o600); err != nil {
			return "", err
		}
	}
	text, err := json.Marshal(map[string]any{"Replace": replace})
	if err != nil {
		return "", err
	}
	file := filepath.Join(dir, "overlay.json")
	return file, os.WriteFile(file, text, 0o600)
}
