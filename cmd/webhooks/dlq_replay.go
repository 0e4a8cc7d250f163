package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"example.com/webhooks/internal/ops/dlq"
)

type replayOptions struct {
	dlq.ReplayOptions
	dryRun, yes bool
}

func dlqReplayCommand() *cobra.Command {
	var o replayOptions
	cmd := &cobra.Command{
		Use:   "replay [ID...]",
		Short: "Send dead letters back to their route, and stop if they fail again",
		Long: `Send dead letters back to their route alone, with a fresh budget and the same id.

Five go first. The rest follow as the workers report success, and the replay stops by itself when half of the latest
ones fail again or the workers fall silent. Interrupting it loses nothing.`,
		Example: `  webhooks dlq replay evt_1
  webhooks dlq replay --route billing --error 'answered 503' --rate 100/s`,
	}
	r := newDLQRun(cmd, "the route's `name`, or unrouted; needed unless ids are given", o.run)
	r.addFilterFlags()
	r.flag("rate", "send no faster than this `rate`, such as 100/s", func(text string) error {
		return o.Rate.UnmarshalText([]byte(text))
	})
	flags := cmd.Flags()
	flags.BoolVar(&o.dryRun, "dry-run", false, "show what would be replayed")
	flags.BoolVarP(&o.yes, "yes", "y", false, "do not ask first")
	flags.BoolVar(&o.NewID, "new-id", false, "give each event a new id, which releases a conflict")
	flags.BoolVar(&o.NoWatch, "no-watch", false, "send everything without waiting for outcomes, even if no worker runs")
	flags.DurationVar(&o.Patience, "wait", dlq.DefaultPatience, "stop when the workers are silent for this long")
	return cmd
}

func (o *replayOptions) run(r *dlqRun, ids []string) error {
	if o.Patience <= 0 {
		return usagef("--wait must be above zero; --no-watch does not wait at all")
	}
	if err := r.addIDs(ids...); err != nil {
		return err
	}
	byID := len(r.filter.IDs) > 0 // an id stands for its route, unless the event failed on several
	if !byID && r.route == "" {
		return usagef("name a route with --route, or events by their ids")
	}
	routes, err := r.routes()
	if err != nil {
		return err
	}
	s, err := r.client.SelectForReplay(r.Context(), r.filter, routes...)
	if err != nil {
		return err
	} else if byID && s.Total == 0 {
		return r.errNoSuchID()
	}
	if s.Skipped > 0 {
		r.notef("Leaving %s that the route's MATCH does not cover; --reason unmatched replays those.", dlq.Events(s.Skipped))
	}
	if o.dryRun {
		return r.dryRun("replay", s)
	}
	if oneByID := byID && s.Total == 1; s.Total > 0 && !o.yes && !oneByID {
		if err := r.confirm(s, "Replay %s to %s?", dlq.Events(s.Total), s.Route); err != nil {
			return err
		}
	}
	return o.replay(r, s)
}

func (o *replayOptions) replay(r *dlqRun, s *dlq.Selection) error {
	bar := progressBar{out: r.ErrOrStderr(), terminal: term.IsTerminal(int(os.Stderr.Fd())), drawn: time.Now()}
	o.By, o.Progress = operator(), bar.draw
	p, err := r.client.Replay(r.Context(), s, o.ReplayOptions)
	if errors.Is(err, dlq.ErrNoWorker) {
		return fmt.Errorf("%w; start one, or use --no-watch to queue the events for later", err)
	}
	bar.clear()

	summary := fmt.Sprintf("Replayed %d of %s to %s", p.Sent, dlq.Events(p.Total), p.Route)
	if !o.NoWatch && p.Sent > 0 {
		summary += ": " + p.Outcomes()
	}
	if err != nil && p.Sent < p.Total {
		summary += fmt.Sprintf(". Stopped with %d untouched", p.Total-p.Sent)
	} else if p.Sent < p.Total {
		summary += ". Someone else had taken the rest"
	}
	return errors.Join(err, r.result(p, "%s.", summary))
}

// progressBar redraws one line on a terminal. Elsewhere it adds a line now and then, for a job's log.
type progressBar struct {
	out      io.Writer
	terminal bool
	drawn    time.Time
}

func (b *progressBar) draw(p dlq.Progress) {
	const width = 24
	switch since := time.Since(b.drawn); {
	case b.terminal && since > 100*time.Millisecond:
		// The cursor goes back to the start, so that a log line overwrites the bar instead of following it.
		filled := width * p.Sent / p.Total
		b.clear()
		fmt.Fprintf(b.out, "%s%s %d/%d  %d failed\r", strings.Repeat("█", filled), strings.Repeat("░", width-filled),
			p.Sent, p.Total, p.Failed)
	case since > 10*time.Second:
		fmt.Fprintf(b.out, "Sent %d of %d: %s.\n", p.Sent, p.Total, p.Outcomes())
	default:
		return
	}
	b.drawn = time.Now()
}

func (b *progressBar) clear() {
	if b.terminal {
		fmt.Fprint(b.out, "\x1b[K")
	}
}
