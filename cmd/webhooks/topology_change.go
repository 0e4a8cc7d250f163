package main

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/webhooks/internal/app"
	"example.com/webhooks/internal/ops/topology"
	"example.com/webhooks/internal/webhook"
)

func topologyMigrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate --route NAME",
		Short: "Rebuild a route's queues to fit the settings, or move another queue's events into them",
		Long: "Rebuild a route's queues whose arguments or lanes differ from the settings, and keep their events.\n" +
			"Stop the route's workers first; producers may go on.\n" +
			"If it is interrupted, run it again with the same settings.\n\n" +
			"With --from, move those of another queue's events that MATCH covers into the route, after a preview and\n" +
			"a question. The route's workers may run meanwhile.",
		Example: "  webhooks topology migrate --route billing\n" +
			"  webhooks topology migrate --route billing --from legacy.invoices --dry-run\n" +
			"  webhooks topology migrate --route billing --from legacy.invoices.dead --parked --yes",
		Args: cobra.NoArgs,
	}
	var options topology.MigrateOptions
	name := cmd.Flags().String("route", "", "the route's `name`, or unrouted")
	var from topology.Source
	cmd.Flags().StringVar(&from.Queue, "from", "", "move the events of this `queue` into the route")
	cmd.Flags().BoolVar(&from.Parked, "parked", false, "with --from: into its DLQ, not its work queue")
	cmd.Flags().BoolVar(&from.DryRun, "dry-run", false, "with --from: show what would be moved")
	yes := cmd.Flags().BoolP("yes", "y", false, "with --from: do not ask first")
	cmd.Flags().DurationVar(&options.Patience, "patience", time.Minute,
		"for an ordered route with one lane: how long to look for a gap between events in which to finish")
	cmd.Flags().BoolVar(&options.AllowOvertaking, "allow-overtaking", false,
		"finish without such a gap; the events of that instant may then be out of order")
	_ = cmd.MarkFlagRequired("route")

	return withManager(cmd, func(s app.Settings, m *topology.Manager) error {
		route := webhook.Route{Name: webhook.Unrouted}
		if *name != webhook.Unrouted {
			named, err := s.Route(*name)
			if err != nil {
				return usageError{err}
			}
			route = app.Policies(named)[0]
		}
		switch {
		case options.Patience <= 0:
			return usagef("--patience must be above zero")
		case from.Queue != "":
			return moveInto(cmd, m, route, from, *yes)
		case from.Parked || cmd.Flags().Changed("from"):
			return usagef("--from needs the name of a queue")
		case from.DryRun:
			return usagef("--dry-run needs --from; `webhooks topology plan` shows which queues would be rebuilt")
		}
		return m.Migrate(cmd.Context(), route, options)
	})
}

func moveInto(cmd *cobra.Command, m *topology.Manager, route webhook.Route, from topology.Source, yes bool) error {
	if !yes && !from.DryRun {
		preview := from
		preview.DryRun = true
		selected, err := m.MoveInto(cmd.Context(), route, preview)
		if err != nil || selected == 0 {
			return err
		}
		if err := ask(cmd, "Move %d events from %s to route %s?", selected, from.Queue, route.Name); err != nil {
			return err
		}
	}
	_, err := m.MoveInto(cmd.Context(), route, from)
	return err
}

func topologyRetireCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retire NAME",
		Short: "Unbind a route that has left the settings, and delete its queues if they are empty",
		Long: "Unbind a route that has left the settings, and delete its queues if they are empty.\n\n" +
			"Without WEBHOOKS_MANAGEMENT_URL, the flags must say what the route's settings were.",
		Example: "  webhooks topology retire billing --match 'stripe.invoice.*' --retry 10s,1m",
		Args:    cobra.ExactArgs(1),
	}
	route := webhook.Route{Policy: webhook.DefaultPolicy()}
	match := cmd.Flags().String("match", "", "the `patterns` that its MATCH had")
	retry := cmd.Flags().String("retry", route.Retry.String(), "the `waits` that its RETRY had")
	cmd.Flags().StringVar(&route.Exchange, "exchange", "", "the `name` that its EXCHANGE had")

	return withManager(cmd, func(_ app.Settings, m *topology.Manager) error {
		route.Name = strings.ToLower(strings.TrimSpace(cmd.Flags().Arg(0)))
		if err := webhook.CheckName(route.Name); err != nil {
			return usageError{err}
		}
		if err := route.Retry.UnmarshalText([]byte(*retry)); err != nil {
			return usagef("--retry: %w", err)
		}
		if err := route.Match.UnmarshalText([]byte(*match)); err != nil {
			return usagef("--match: %w", err)
		}
		return m.Retire(cmd.Context(), route)
	})
}
