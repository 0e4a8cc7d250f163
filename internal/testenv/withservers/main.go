// Command withservers starts RabbitMQ and Valkey, runs a command with their URLs in WEBHOOKS_TEST_AMQP_URL and
// WEBHOOKS_TEST_REDIS_URL, and stops them again. It exits with the command's status. With -postgres it also starts
// Postgres, for WEBHOOKS_TEST_POSTGRES_URL.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"example.com/webhooks/internal/testenv"
)

func main() {
	postgres := flag.Bool("postgres", false, "start Postgres too")
	if flag.Parse(); flag.NArg() == 0 {
		fmt.Fprintln(os.Stderr, "usage: withservers [-postgres] COMMAND [ARGUMENT...]")
		os.Exit(2)
	}
	err := run(flag.Arg(0), flag.Args()[1:], *postgres)
	if exit, ok := err.(*exec.ExitError); ok { //nolint:errorlint // A wrapped one is from an installer, and must be shown.
		os.Exit(max(exit.ExitCode(), 1))
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		fmt.Fprintln(os.Stderr, "withservers:", err)
		os.Exit(1)
	}
}

func run(name string, args []string, postgres bool) error {
	// Only SIGTERM is passed on. Ctrl-C reaches the command by itself, and a second signal would cut its shutdown short.
	terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	ctx, stop := signal.NotifyContext(terminated, os.Interrupt)
	defer stop()

	fmt.Fprintln(os.Stderr, "Starting RabbitMQ and Valkey; the first run installs them.")
	servers, err := testenv.StartServers(ctx)
	if err != nil {
		return err
	}
	defer servers.Close()

	cmd := exec.CommandContext(terminated, name, args...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.Env = append(os.Environ(), testenv.EnvAMQPURL+"="+servers.AMQPURL, testenv.EnvRedisURL+"="+servers.RedisURL)
	if servers.Rabbit != nil {
		fmt.Fprintf(os.Stderr, "RabbitMQ: %s\nIts console: %s\n", servers.AMQPURL, servers.Rabbit.ManagementURL())
		cmd.Env = append(cmd.Env, testenv.EnvManagementURL+"="+servers.Rabbit.ManagementURL())
	}
	if postgres {
		url, err := servers.StartPostgres(ctx)
		if err != nil {
			return err
		}
		cmd.Env = append(cmd.Env, testenv.EnvPostgresURL+"="+url)
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd.Run()
}
