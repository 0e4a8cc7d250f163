package main

import (
	"context"
	"runtime"

	"github.com/spf13/cobra"

	"example.com/webhooks/internal/app"
)

func runCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "run",
		Short: "Serve the sources and run the routes, until SIGTERM",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := loadSettingsToRun()
			if err != nil {
				return err
			}
			// Events make garbage quickly and keep little, so the collector would run all the time. Memory that is never
			// touched spaces its cycles out, and unlike GOGC it does not multiply the room that large bodies take.
			// A paired benchmark drains 7% faster with it.
			defer runtime.KeepAlive(make([]byte, min(24<<20, s.Broker.MemoryBudget/5)))

			log := app.NewLogger(s)
			log.Info("starting", "version", currentBuild().Version, "namespace", s.Broker.Namespace)
			for _, warning := range s.Warnings {
				log.Warn(warning)
			}
			if len(s.ActiveRoutes())+len(s.ActiveSources()) == 0 {
				log.Warn("there is nothing to do: add a handler, or set WEBHOOKS_ROUTE_<NAME>_URL and _MATCH")
			}

			// The handlers' dependencies must outlive the signal, for the attempts that are still running.
			process, cleanup, err := app.New(context.WithoutCancel(cmd.Context()), s, log)
			if err != nil {
				return err
			}
			defer cleanup()
			return process.Run(cmd.Context())
		},
	}
}
