package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"example.com/webhooks/internal/app"
	"example.com/webhooks/internal/ops/dlq"
	"example.com/webhooks/internal/ops/queues"
)

func dlqCommand() *cobra.Command {
	return group("dlq", "Read, replay, export and purge dead letters",
		dlqListCommand(), dlqShowCommand(), dlqStatsCommand(), dlqReplayCommand(),
		dlqExportCommand(), dlqImportCommand(), dlqPurgeCommand())
}

// dlqRun is what every dlq command has: its common flags and, once it runs, a client.
type dlqRun struct {
	*cobra.Command
	route  string
	filter dlq.Filter
	asJSON *bool
	client *dlq.Client
}

// newDLQRun makes cmd call run with a client.
func newDLQRun(cmd *cobra.Command, routeHelp string, run func(r *dlqRun, args []string) error) *dlqRun {
	r := &dlqRun{Command: cmd, asJSON: jsonFlag(cmd)}
	r.flag("route", routeHelp, func(text string) error {
		r.route = strings.ToLower(strings.TrimSpace(text))
		return dlq.CheckRoute(r.route)
	})
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		s, err := loadSettings()
		if err != nil {
			return err
		}
		r.client = app.NewDeadLetters(s, "dlq "+cmd.Name(), app.NewLogger(s))
		defer r.client.Conn.Close()
		r.client.Waiting = func(route string) { r.notef("Someone else is reading %s; waiting for them.", route) }

		switch err = run(r, args); {
		case errors.Is(err, queues.ErrNoQueue):
			return fmt.Errorf("%w: check the route's name and WEBHOOKS_NAMESPACE", err)
		case errors.Is(err, dlq.ErrSeveralRoutes):
			return usagef("%w: choose with --route", err)
		case errors.Is(err, context.Canceled):
			return errors.New("interrupted; nothing is lost")
		}
		return err
	}
	return r
}

// flag adds a flag that refuses an empty value. An unset shell variable must not widen a purge to everything.
func (r *dlqRun) flag(name, help string, set func(text string) error) {
	r.Flags().Func(name, help, func(text string) error {
		if strings.TrimSpace(text) == "" {
			return errors.New("it is empty")
		}
		return set(text)
	})
}

func setTo(target *string) func(string) error {
	return func(text string) error {
		*target = text
		return nil
	}
}

const everyRoute = "the route's `name`, or unrouted (default: every route in the settings, and unrouted)"

// routes returns the routes to read. When it chose them, it says which, since the settings at hand may lack some.
func (r *dlqRun) routes() ([]string, error) {
	if r.route != "" {
		return []string{r.route}, nil
	}
	routes, err := r.client.Declared(r.Context())
	if err == nil {
		r.notef("Reading %s. For any other route, use --route.", strings.Join(routes, ", "))
	}
	return routes, err
}

func (r *dlqRun) each(visit func(*dlq.Letter) error) error {
	routes, err := r.routes()
	if err != nil {
		return err
	}
	return r.client.Each(r.Context(), routes, r.filter, visit)
}

func (r *dlqRun) errNoSuchID() error {
	return fmt.Errorf("no dead letter matches %s", r.filter)
}

// notef tells the person something that is no part of the command's output.
func (r *dlqRun) notef(format string, args ...any) {
	fmt.Fprintln(r.ErrOrStderr(), safe(fmt.Sprintf(format, args...)))
}

// result prints the command's outcome, as JSON or as a sentence.
func (r *dlqRun) result(value any, format string, args ...any) error {
	if *r.asJSON {
		return printJSON(r.OutOrStdout(), value)
	}
	_, err := fmt.Fprintln(r.OutOrStdout(), safe(fmt.Sprintf(format, args...)))
	return err
}

// dryRun prints what a command would touch.
func (r *dlqRun) dryRun(verb string, s *dlq.Selection) error {
	r.notef("Would %s %s of %s. Nothing was changed.", verb, dlq.Events(s.Total), s.Route)
	return printGroups(r.OutOrStdout(), s.Groups(), "", *r.asJSON)
}

// confirm shows what is selected and asks a question about it. It fails unless the answer is yes.
func (r *dlqRun) confirm(s *dlq.Selection, format string, args ...any) error {
	const most = 10
	groups := s.Groups()
	if err := printGroups(r.ErrOrStderr(), groups[:min(len(groups), most)], "", false); err != nil {
		return err
	}
	if len(groups) > most {
		r.notef("...and %d smaller groups.", len(groups)-most)
	}
	return ask(r.Command, format, args...)
}

// ask puts a question to the person, and fails unless the answer is yes.
func ask(r *cobra.Command, format string, args ...any) error {
	fmt.Fprint(r.ErrOrStderr(), safe(fmt.Sprintf(format, args...)), " [y/N] ")
	answers := make(chan string, 1)
	go func() { // a read from a terminal cannot be cancelled, so Ctrl-C leaves it behind
		line, _ := bufio.NewReader(r.InOrStdin()).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-r.Context().Done():
	}
	fmt.Fprintln(r.ErrOrStderr())
	return errors.New("not confirmed, so nothing was changed; --yes skips the question")
}

// operator names who runs the command, for the audit log.
func operator() string {
	name := "uid " + strconv.Itoa(os.Getuid())
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	if sudoer := os.Getenv("SUDO_USER"); sudoer != "" {
		name = sudoer + " as " + name
	}
	return name
}
