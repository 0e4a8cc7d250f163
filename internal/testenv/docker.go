package testenv

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// A container shares this machine's network, user and temporary folder. Its server then takes the same settings as any
// other, listens on loopback, and can join a cluster or read a test's certificates.

// fromDocker pulls the image, and checks that a container reaches this machine's loopback.
func (p program) fromDocker(ctx context.Context) (source, error) {
	if p.image == "" {
		return source{}, errors.New("has no suitable image")
	}
	listener, err := net.Listen("tcp", loopback(0))
	if err != nil {
		return source{}, err
	}
	defer listener.Close()
	connect := fmt.Sprintf(": </dev/tcp/%s || { echo 'turn on host networking in the settings of Docker'; exit 1; }",
		strings.Replace(listener.Addr().String(), ":", "/", 1))
	err = run(ctx, "docker", "run", "--rm", "--network", "host", "--entrypoint", "bash", p.image, "-c", connect)
	return source{command: p.commands[0], image: p.image}, err
}

// inContainer is [server.command] for an image.
func (s *server) inContainer(ctx context.Context, container, program string, args []string) *exec.Cmd {
	options := []string{
		"run", "--rm", "--name", container, "--network", "host", "--user", fmt.Sprintf("%d:%d", os.Getuid(), os.Getgid()),
		"--volume", os.TempDir() + ":" + os.TempDir(), "--workdir", s.dir, "--entrypoint", program,
	}
	for _, variable := range s.env {
		options = append(options, "--env", variable)
	}
	return exec.CommandContext(ctx, "docker", slices.Concat(options, []string{s.from.image}, args)...)
}
