package harness

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/testenv"
)

// Process is a running program whose output is kept. It is killed when the test ends.
type Process struct {
	*testenv.Process

	t              T
	stdout, stderr string // files, so that a busy worker never waits for us to read
}

// StartProcess starts cmd. A data race in it fails the test, and a failed test shows the end of its output.
func StartProcess(t T, cmd *exec.Cmd) *Process {
	t.Helper()
	dir := TempDir(t)
	p := &Process{t: t, stdout: filepath.Join(dir, "stdout"), stderr: filepath.Join(dir, "stderr")}
	stdout, err := os.Create(p.stdout)
	require.NoError(t, err)
	defer stdout.Close()
	stderr, err := os.Create(p.stderr)
	require.NoError(t, err)
	defer stderr.Close()

	cmd.Stdout, cmd.Stderr = stdout, stderr
	p.Process, err = testenv.StartProcess(cmd)
	require.NoError(t, err)
	t.Cleanup(func() {
		p.Kill()
		output := p.Output()
		if _, report, found := strings.Cut(output, "WARNING: DATA RACE"); found {
			t.Errorf("a data race in %v:%.6000s", cmd.Args[1:], report)
		} else if t.Failed() {
			t.Logf("the output of %v ends:\n%s", cmd.Args[1:], output[max(0, len(output)-6000):])
		}
	})
	return p
}

// Wait waits for the process to end and returns its exit status, which is -1 after a fatal signal.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.Done():
	case <-time.After(Patience):
		p.Signal(syscall.SIGQUIT) // A Go program then prints where it is stuck.
		time.Sleep(time.Second)
		require.FailNow(p.t, "the process did not end")
	}
	return p.Process.Wait()
}

// Stop sends SIGTERM, and requires a clean exit.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	require.Zero(p.t, p.Wait(), "the exit status after SIGTERM")
}

// Running reports whether the process has not ended yet.
func (p *Process) Running() bool {
	select {
	case <-p.Done():
		return false
	default:
		return true
	}
}

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return read(p.stdout) }

// Stderr returns the standard error so far.
func (p *Process) Stderr() string { return read(p.stderr) }

// Output returns both.
func (p *Process) Output() string { return p.Stdout() + p.Stderr() }

// Log is one JSON log line, its values as text.
type Log map[string]string

// Logs returns the JSON log lines so far that contain every one of the given texts.
func (p *Process) Logs(containing ...string) []Log {
	var logs []Log
	for line := range strings.Lines(p.Output()) {
		var fields map[string]any
		if !containsAll(line, containing) || json.Unmarshal([]byte(line), &fields) != nil {
			continue
		}
		log := Log{}
		for key, value := range fields {
			log[key] = fmt.Sprint(value)
		}
		logs = append(logs, log)
	}
	return logs
}

// WaitLog waits for a log line that contains every one of the given texts, and returns the first.
func (p *Process) WaitLog(containing ...string) Log {
	p.t.Helper()
	p.await(fmt.Sprintf("a log line with %q", containing), func() bool { return len(p.Logs(containing...)) > 0 })
	return p.Logs(containing...)[0]
}

// await is Eventually, but gives up as soon as the process has ended.
func (p *Process) await(what string, done func() bool) {
	p.t.Helper()
	Eventually(p.t, what, func() bool {
		wasRunning := p.Running()
		if done() {
			return true
		}
		require.True(p.t, wasRunning, "the process ended while we waited for %s", what)
		return false
	})
}

// PeakResident returns the most bytes that a process has had resident. It is zero once the process has ended, and on
// any system but Linux.
func PeakResident(pid int) int {
	_, rest, _ := strings.Cut(read(fmt.Sprintf("/proc/%d/status", pid)), "VmHWM:")
	var kibibytes int
	_, _ = fmt.Sscan(rest, &kibibytes)
	return kibibytes << 10
}

func containsAll(line string, texts []string) bool {
	for _, text := range texts {
		if !strings.Contains(line, text) {
			return false
		}
	}
	return true
}

func read(file string) string {
	text, _ := os.ReadFile(file)
	return string(text)
}
