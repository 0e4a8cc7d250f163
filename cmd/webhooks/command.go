package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/webhooks/internal/app"
	"example.com/webhooks/internal/handlers"
	"example.com/webhooks/internal/parse"
	"example.com/webhooks/internal/settings"
)

// usageError is a mistake on the command line. It gives exit status 2.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// group returns a command that only holds others. Left to cobra, a mistyped subcommand would exit with status 0.
func group(name, summary string, members ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   name,
		Short: summary,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return fmt.Errorf("unknown command %q; did you mean %q?", args[0], near[0])
			}
			return fmt.Errorf("unknown command %q", args[0])
		},
		RunE:                       func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
		SuggestionsMinimumDistance: 2,
	}
	cmd.AddCommand(members...)
	return cmd
}

// widenDurationFlags makes each duration flag of a command, and of those below it, read what a variable does: 7d.
func widenDurationFlags(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Value.Type() == "duration" {
			flag.Value = durationFlag{flag.Value}
		}
	})
	for _, member := range cmd.Commands() {
		widenDurationFlags(member)
	}
}

type durationFlag struct{ pflag.Value }

func (f durationFlag) Set(text string) error {
	duration, err := parse.Duration(text)
	if err != nil {
		return err
	}
	return f.Value.Set(duration.String())
}

func loadEnvFiles(cmd *cobra.Command) error {
	paths, err := cmd.Flags().GetStringArray("env-file")
	if err != nil {
		return nil //nolint:nilerr // shell completion runs without flags
	}
	for _, path := range slices.Backward(paths) { // what is set first wins, and a later file should
		if err := settings.LoadFile(path); err != nil {
			return usagef("--env-file: %w", err)
		}
	}
	return nil
}

// loadSettings needs only the handlers' names and policies, so it opens none of their dependencies.
func loadSettings() (app.Settings, error) {
	return app.LoadSettings(os.Environ(), handlers.Routes(handlers.Deps{}))
}
