package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"example.com/webhooks/internal/app"
	"example.com/webhooks/internal/ops/status"
	"example.com/webhooks/internal/rabbit"
	"example.com/webhooks/internal/settings"
	"example.com/webhooks/internal/wait"
	"example.com/webhooks/internal/webhook"
)

const (
	statusTimeout = 30 * time.Second
	clearScreen   = "\x1b[H\x1b[2J"
)

type statusOptions struct {
	watch    bool
	interval time.Duration
	asJSON   *bool
}

func statusCommand() *cobra.Command {
	var o statusOptions
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Count each route's waiting, retrying and parked events",
		Long: "Count each route's waiting, retrying and parked events.\n\n" +
			"The broker does not count the events that a worker has prefetched, so neither does WAITING.",
		Args: cobra.NoArgs,
		RunE: o.run,
	}
	cmd.Flags().BoolVarP(&o.watch, "watch", "w", false, "refresh until interrupted")
	cmd.Flags().DurationVar(&o.interval, "interval", 2*time.Second, "the time between refreshes")
	o.asJSON = jsonFlag(cmd)
	return cmd
}

func (o *statusOptions) run(cmd *cobra.Command, _ []string) error {
	if o.interval <= 0 {
		return usagef("--interval must be above zero")
	}
	s, err := loadSettings()
	if err != nil {
		return err
	}
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	conn := rabbit.NewConnection(s.Broker, "status", app.NewLogger(s))
	defer conn.Close()
	if err := o.show(ctx, out, conn, s); err != nil || !o.watch {
		return err
	}
	for wait.For(ctx, o.interval) == nil {
		// People watch during an outage, so one that starts now must not end the command.
		if err := o.show(ctx, out, conn, s); err != nil && ctx.Err() == nil {
			fmt.Fprintln(cmd.ErrOrStderr(), "webhooks:", safe(settings.Scrub(err.Error())))
		}
	}
	return nil
}

func (o *statusOptions) show(ctx context.Context, out io.Writer, conn *rabbit.Connection, s app.Settings) error {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	if err := conn.Connect(ctx); err != nil {
		return err
	}
	routes, err := status.Read(ctx, conn, s.Broker.Namespace, app.Policies(s.Routes...))
	if err != nil {
		return err
	}
	if *o.asJSON {
		return printJSON(out, routes...)
	}

	var page bytes.Buffer // written at once, so that a refresh does not flicker
	if o.watch {
		if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
			page.WriteString(clearScreen)
		}
		fmt.Fprintln(&page, time.Now().Format(time.TimeOnly))
	}
	rows := newTable(&page, "ROUTE", "WAITING", "RETRYING", "PARKED", "CONSUMERS")
	var incomplete []string
	for _, route := range routes {
		waiting := &route.Waiting
		if route.Name == webhook.Unrouted && route.Consumers > 0 {
			waiting = nil
		}
		rows.row(route.Name, countCell(waiting), retryingCell(route.Retrying), countCell(route.Parked), route.Consumers)
		if len(route.Missing) > 0 {
			incomplete = append(incomplete, route.Name)
		}
	}
	_ = rows.Flush() // into memory
	if len(incomplete) > 0 {
		fmt.Fprintf(&page, "\nQueues are missing for %s: see `webhooks topology plan`.\n", strings.Join(incomplete, ", "))
	}
	_, err = page.WriteTo(out)
	return err
}

func retryingCell(tiers []status.Tier) string {
	cells := make([]string, len(tiers))
	for i, tier := range tiers {
		cells[i] = fmt.Sprintf("%s:%d", tier.Wait, tier.Events)
	}
	return cmp.Or(strings.Join(cells, " "), "-")
}

func countCell(count *int) string {
	if count == nil {
		return "being read"
	}
	return strconv.Itoa(*count)
}
