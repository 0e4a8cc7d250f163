package testenv

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// bootTimeout is generous because several brokers may be booting on a small machine.
const bootTimeout = 3 * time.Minute

// server is what RabbitMQ and Valkey have in common: a command that can be run again on the same folder and ports.
type server struct {
	bin     string // the folder of its programs
	dir     string
	argv    []string
	env     []string
	port    int
	hello   string   // what a client says first
	replies []string // how the answer may begin, once the server is up

	proc      *Process
	removeDir func()
}

// newServer installs a conda-forge package, and gives its server a port and a folder.
func newServer(ctx context.Context, spec string) (s *server, err error) {
	s = &server{}
	if s.bin, err = install(ctx, spec); err != nil {
		return nil, err
	}
	if s.port, err = FreePort(); err != nil {
		return nil, err
	}
	s.dir, s.removeDir, err = TempDir()
	return s, err
}

// Addr returns the host and port that clients connect to.
func (s *server) Addr() string { return loopback(s.port) }

// PID returns the server's process id.
func (s *server) PID() int { return s.proc.PID() }

// Start starts the server again after Kill or Stop, on the same data and ports, and waits until it answers.
func (s *server) Start(ctx context.Context) error {
	log, err := os.OpenFile(s.path("server.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := s.command(context.WithoutCancel(ctx), s.argv[0], s.argv[1:]...)
	cmd.Stdout, cmd.Stderr = log, log
	if s.proc, err = StartProcess(cmd); err != nil {
		return fmt.Errorf("start %s: %w", s.argv[0], err)
	}

	ctx, cancel := context.WithTimeout(ctx, bootTimeout)
	defer cancel()
	for !s.answers() {
		select {
		case <-s.proc.Done():
			return fmt.Errorf("%s exited as it started:\n%s", s.argv[0], s.log())
		case <-ctx.Done():
			s.Kill()
			return fmt.Errorf("%s did not answer: %w\n%s", s.argv[0], ctx.Err(), s.log())
		case <-time.After(50 * time.Millisecond):
		}
	}
	return nil
}

// Kill is kill -9, and waits for the server to end.
func (s *server) Kill() {
	if s.proc != nil {
		s.proc.Kill()
	}
}

// Stop shuts the server down in good order, and waits for it to end.
func (s *server) Stop() {
	s.proc.Signal(syscall.SIGTERM)
	select {
	case <-s.proc.Done():
	case <-time.After(bootTimeout):
	}
	s.Kill()
}

// Close kills the server and removes its data.
func (s *server) Close() {
	s.Kill()
	s.removeDir()
}

func (s *server) answers() bool {
	conn, err := net.DialTimeout("tcp", s.Addr(), time.Second)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
	_, _ = conn.Write([]byte(s.hello))
	reply := make([]byte, 64)
	n, _ := conn.Read(reply)
	return slices.ContainsFunc(s.replies, func(want string) bool { return strings.HasPrefix(string(reply[:n]), want) })
}

func (s *server) path(name string) string { return filepath.Join(s.dir, name) }

func (s *server) log() []byte {
	text, _ := os.ReadFile(s.path("server.log"))
	return text
}

// command runs one of the server's programs. It inherits only PATH, so that a developer's own RABBITMQ_ variables
// cannot point a test at their data.
func (s *server) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(s.bin, program), args...)
	cmd.Dir = s.dir
	cmd.Env = append([]string{"PATH=" + s.bin + ":" + os.Getenv("PATH"), "LANG=C.UTF-8"}, s.env...)
	return cmd
}
