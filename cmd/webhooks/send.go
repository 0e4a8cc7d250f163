package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/spf13/cobra"

	"example.com/webhooks/internal/app"
	"example.com/webhooks/internal/ingress"
	"example.com/webhooks/internal/ingress/provider"
	"example.com/webhooks/internal/rabbit"
	"example.com/webhooks/internal/webhook"
)

type sendOptions struct {
	id, contentType string
	headers         []string
	timeout         time.Duration
	asJSON          *bool

	source, eventType, to string // with these, send goes through the ingress
}

type sent struct {
	ID         string `json:"id"`
	Source     string `json:"source,omitempty"`
	RoutingKey string `json:"routing_key"`
	Bytes      int    `json:"bytes"`
}

func sendCommand() *cobra.Command {
	var o sendOptions
	cmd := &cobra.Command{
		Use:   "send {ROUTING_KEY | --source NAME} [FILE]",
		Short: "Publish a file, or standard input, as one event",
		Long: "Publish a file, or standard input, as one event.\n\n" +
			"If the routing key starts with the name of a source in these settings, the event is that source's, and is\n" +
			"a duplicate of one that the ingress accepted under the same id. Any other is an AMQP producer's.",
		Example: `  webhooks send stripe.invoice.paid invoice.json
  echo '{"ref":"main"}' | webhooks send github.push --id 42 -H 'X-GitHub-Event: push'
  webhooks send --source github --type push payload.json`,
		Args: o.checkArgs,
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&o.id, "id", "", "the event's `id`; send one twice to see a duplicate dropped (default random)")
	flags.StringArrayVarP(&o.headers, "header", "H", nil, "add a header, as `Name:value`")
	flags.StringVar(&o.contentType, "content-type", "application/json", "the body's media `type`")
	flags.DurationVar(&o.timeout, "timeout", 10*time.Second, "how long to wait for the event to be accepted")
	flags.StringVar(&o.source, "source", "", "sign the body as this `source`'s provider would, and POST it to the ingress")
	flags.StringVar(&o.eventType, "type", "",
		"with --source: the event's `type`, for a provider that has it in a header (default the file's name)")
	flags.StringVar(&o.to, "to", "", "with --source: the ingress's base `URL` (default from HTTP_ADDR)")
	o.asJSON = jsonFlag(cmd)
	return cmd
}

func (o *sendOptions) checkArgs(cmd *cobra.Command, args []string) error {
	switch {
	case o.source != "" && len(args) > 1:
		return errors.New("--source takes only a file: the ingress makes the routing key")
	case o.source != "":
		return nil
	case o.eventType != "" || o.to != "":
		return errors.New("--type and --to need --source")
	}
	return cobra.RangeArgs(1, 2)(cmd, args)
}

func (o *sendOptions) run(cmd *cobra.Command, args []string) error {
	s, err := loadSettings()
	if err != nil {
		return err
	}
	headers, err := o.parseHeaders()
	if err != nil {
		return err
	}
	if o.source != "" {
		return o.post(cmd, s, headers, cmp.Or(cmp.Or(args...), "-"))
	}
	return o.publish(cmd, s, headers, args[0], cmp.Or(cmp.Or(args[1:]...), "-"))
}

// publish hands the event straight to the broker.
func (o *sendOptions) publish(cmd *cobra.Command, s app.Settings, headers message.Metadata, key, file string) error {
	body, err := readBody(cmd, file)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), o.timeout)
	defer cancel()

	msg := message.NewMessageWithContext(ctx, cmp.Or(o.id, watermill.NewUUID()), body)
	msg.Metadata[webhook.HeaderReceivedAt] = time.Now().UTC().Format(time.RFC3339Nano)
	// The source and the id make the idempotency key, so both must be what the ingress would have queued.
	name, eventType, _ := strings.Cut(key, ".")
	if i := slices.Index(s.SourceNames(), name); i >= 0 {
		msg.Metadata[webhook.HeaderSource] = name
		if o.id != "" {
			if msg.UUID, err = ingress.QueuedID(s.Sources[i], o.event(eventType, headers, body)); err != nil {
				return err
			}
		}
	}
	maps.Copy(msg.Metadata, headers)
	if err := publishOne(s, key, msg); err != nil {
		return err
	}
	if !routed(s, key) {
		fmt.Fprintf(cmd.ErrOrStderr(),
			"warning: no route in these settings matches; unless another does, the event waits in %s\n",
			s.Broker.Names(webhook.Unrouted).Queue())
	}
	source, summary := msg.Metadata[webhook.HeaderSource], "sent "+key+" with id "+msg.UUID
	if *o.asJSON {
		return printJSON(cmd.OutOrStdout(), sent{ID: msg.UUID, Source: source, RoutingKey: key, Bytes: len(body)})
	}
	if source != "" {
		summary += ", from source " + source
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), safe(summary))
	return err
}

func (o *sendOptions) event(eventType string, headers message.Metadata, body []byte) provider.Event {
	return provider.Event{
		Label: provider.Label{ID: o.id, Type: eventType}, Body: body,
		ContentType: headers[webhook.HeaderContentType], ContentEncoding: headers[webhook.HeaderContentEncoding],
	}
}

// routed leaves out the routes that are bound to another exchange than ours.
func routed(s app.Settings, key string) bool {
	return slices.ContainsFunc(s.Routes, func(route app.RouteSettings) bool {
		return cmp.Or(route.Exchange, s.Broker.Namespace) == s.Broker.Namespace && route.Match.Match(key)
	})
}

func (o *sendOptions) parseHeaders() (message.Metadata, error) {
	metadata := message.Metadata{webhook.HeaderContentType: o.contentType}
	for i, header := range o.headers {
		name, value, found := strings.Cut(header, ":")
		if name = strings.TrimSpace(name); !found || name == "" {
			return nil, usagef("--header number %d is not Name:value", i+1)
		}
		switch lower := strings.ToLower(name); lower {
		case webhook.HeaderContentType, webhook.HeaderContentEncoding, webhook.HeaderSource:
			name = lower
		}
		metadata[name] = strings.TrimSpace(value)
	}
	return metadata, nil
}

// readBody reads a file, or stdin for "-".
func readBody(cmd *cobra.Command, path string) ([]byte, error) {
	input := cmd.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, usageError{err}
		}
		defer file.Close()
		input = file
	}
	// A read from a terminal cannot be cancelled, so Ctrl-C leaves it behind.
	var body []byte
	done := make(chan error, 1)
	go func() {
		var err error
		body, err = io.ReadAll(io.LimitReader(input, webhook.MaxBody+1))
		done <- err
	}()
	select {
	case <-cmd.Context().Done():
		return nil, context.Cause(cmd.Context())
	case err := <-done:
		if err != nil {
			return nil, err
		}
	}
	if len(body) > webhook.MaxBody {
		return nil, fmt.Errorf("the body is larger than %d MiB", webhook.MaxBody>>20)
	}
	return body, nil
}

// publishOne declares nothing, because the settings at hand may differ from those of the workers.
func publishOne(s app.Settings, key string, msg *message.Message) error {
	s.LogLevel = max(s.LogLevel, slog.LevelWarn)
	log := app.NewLogger(s)
	conn := rabbit.NewConnection(s.Broker, "send", log)
	publisher := rabbit.NewPublisher(conn, rabbit.PublisherConfig(s.Broker.Namespace, nil), log)
	defer publisher.Close()

	declared, err := conn.HasExchange(msg.Context(), s.Broker.Namespace) // a producer may ask about nothing else
	if err != nil {
		return err
	}
	if !declared {
		return fmt.Errorf("the broker has no namespace %q yet: start `webhooks run` first", s.Broker.Namespace)
	}
	publisher.Start()
	return publisher.Publish(key, msg)
}
