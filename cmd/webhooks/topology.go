package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/webhooks/internal/app"
	"example.com/webhooks/internal/ops/topology"
	"example.com/webhooks/internal/rabbit"
	"example.com/webhooks/internal/webhook"
)

func topologyCommand() *cobra.Command {
	return group("topology", "Compare, declare, export and change the exchanges and queues",
		topologyPlanCommand(), topologyApplyCommand(), topologyExportCommand(),
		topologyMigrateCommand(), topologyRetireCommand())
}

// withManager gives a command --json, and a manager that prints each finding as it comes.
func withManager(cmd *cobra.Command, run func(app.Settings, *topology.Manager) error) *cobra.Command {
	asJSON := jsonFlag(cmd)
	report := func(f topology.Finding) {
		if *asJSON {
			_ = printJSON(cmd.OutOrStdout(), f)
		} else {
			fmt.Fprintf(cmd.OutOrStdout(), "%-9s  %s\n", f.Kind, safe(strings.TrimSuffix(f.Object+": "+f.Detail, ": ")))
		}
	}
	cmd.RunE = func(*cobra.Command, []string) error {
		s, err := loadSettings()
		if err != nil {
			return err
		}
		log := app.NewLogger(s)
		conn := rabbit.NewConnection(s.Broker, "topology", log)
		defer conn.Close()
		publisher := rabbit.NewPublisher(rabbit.NewConnection(s.Broker, "topology publisher", log),
			rabbit.PublisherConfig(s.Broker.Namespace, nil), log)
		defer publisher.Close()
		return run(s, &topology.Manager{
			Conn: conn, Publisher: publisher, Broker: s.Broker, Settings: s.Topology, Log: log,
			Defined: app.Policies(s.Routes...), Report: report,
		})
	}
	return cmd
}

func routeOrAllFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("route", "", "only the route of this `name` (default those that WEBHOOKS_ROUTES selects)")
}

// routeOrAll returns the named route, or else those that `run` would declare.
func routeOrAll(s app.Settings, name string) ([]webhook.Route, error) {
	if name == "" {
		return app.Policies(s.ActiveRoutes()...), nil
	}
	route, err := s.Route(name)
	if err != nil {
		return nil, usageError{err}
	}
	return app.Policies(route), nil
}

func topologyPlanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show how the broker differs from the settings, and change nothing",
		Args:  cobra.NoArgs,
	}
	name := routeOrAllFlag(cmd)
	exitCode := cmd.Flags().Bool("exit-code", false, "exit with status 1 if anything differs")
	return withManager(cmd, func(s app.Settings, m *topology.Manager) error {
		routes, err := routeOrAll(s, *name)
		if err != nil {
			return err
		}
		differences, err := m.Plan(cmd.Context(), routes)
		if err == nil && differences > 0 && *exitCode {
			return fmt.Errorf("differences: %d", differences)
		}
		return err
	})
}

func topologyApplyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Declare the topology, and remove the bindings of an earlier MATCH",
		Long: "Declare the topology, and remove the bindings of an earlier MATCH.\n\n" +
			"Run it once no worker has the earlier settings, since that one would bind them again.",
		Example: "  webhooks topology apply --route billing --unbind 'stripe.#'   # without WEBHOOKS_MANAGEMENT_URL",
		Args:    cobra.NoArgs,
	}
	name := routeOrAllFlag(cmd)
	patterns := cmd.Flags().StringSlice("unbind", nil, "also remove the route's bindings for these `patterns`")
	exchange := cmd.Flags().String("exchange", "", "the `name` of the exchange to unbind from (default the route's)")
	return withManager(cmd, func(s app.Settings, m *topology.Manager) error {
		routes, err := routeOrAll(s, *name)
		if err != nil {
			return err
		}
		if len(*patterns) > 0 && *name == "" {
			return usagef("--unbind needs --route")
		}
		if len(*patterns) == 0 && *exchange != "" {
			return usagef("--exchange needs --unbind, with the patterns to remove from it")
		}
		var unbind []rabbit.Binding
		for _, pattern := range *patterns {
			route := routes[0]
			b := rabbit.Binding{
				Exchange: cmp.Or(*exchange, route.Exchange, s.Broker.Namespace), Key: strings.TrimSpace(pattern),
				Queue: s.Broker.Names(route.Name).Queue(),
			}
			if slices.Contains(rabbit.NewTopology(s.Broker.Namespace, route).Bindings, b) {
				return usagef("--unbind: route %s still needs %q: take it out of MATCH first", route.Name, b.Key)
			}
			unbind = append(unbind, b)
		}
		return m.Apply(cmd.Context(), routes, unbind)
	})
}

func topologyExportCommand() *cobra.Command {
	var options topology.ExportOptions
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Print the topology as RabbitMQ definitions; this needs no broker",
		Example: "  webhooks topology export --policies > definitions.json\n" +
			"  rabbitmqctl import_definitions definitions.json",
		Args: cobra.NoArgs,
	}
	name := routeOrAllFlag(cmd)
	cmd.Flags().BoolVar(&options.Policies, "policies", false,
		"use policies, which can change later, in place of arguments")
	cmd.Flags().StringVar(&options.TriageURL, "triage", "",
		"add shovels that move each DLQ to the broker at this `URL`, which is printed as given")
	cmd.RunE = func(*cobra.Command, []string) error {
		s, err := loadSettings()
		if err != nil {
			return err
		}
		routes, err := routeOrAll(s, *name)
		if err != nil {
			return err
		}
		if target, err := url.Parse(options.TriageURL); options.TriageURL != "" &&
			(err != nil || target.Scheme != "amqp" && target.Scheme != "amqps" || target.Host == "") {
			return usagef("--triage must look like amqps://user:password@host:5671/vhost")
		}
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		return encoder.Encode(topology.Export(s.Broker, routes, options))
	}
	return cmd
}
