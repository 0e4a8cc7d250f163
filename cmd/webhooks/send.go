package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/spf13/cobra"

	"example.com/webhooks/internal/app"
	"example.com/webhooks/internal/rabbit"
	"example.com/webhooks/internal/webhook"
)

type sendOptions struct {
	id          string
	headers     []string
	contentType string
	timeout     time.Duration
	asJSON      *bool
	sourceOptions
}

type sent struct {
	ID         string `json:"id"`
	RoutingKey string `json:"routing_key"`
	Bytes      int    `json:"bytes"`
}

func sendCommand() *cobra.Command {
	var o sendOptions
	cmd := &cobra.Command{
		Use:   "send {ROUTING_KEY | --source NAME} [FILE]",
		Short: "Publish a file, or standard input, as one event",
		Example: `  webhooks send stripe.invoice.paid invoice.json
  echo '{"ref":"main"}' | webhooks send github.push --id 42 -H 'X-GitHub-Event: push'
  webhooks send --source github --type push payload.json`,
		Args: o.checkArgs,
		RunE: o.run,
	}
	cmd.Flags().StringVar(&o.id, "id", "", "the event's `id`; send one twice to see a duplicate dropped (default random)")
	cmd.Flags().StringArrayVarP(&o.headers, "header", "H", nil, "add a header, as `Name:value`")
	cmd.Flags().StringVar(&o.contentType, "content-type", "application/json", "the body's media `type`")
	cmd.Flags().DurationVar(&o.timeout, "timeout", 10*time.Second, "how long to wait for the event to be accepted")
	o.asJSON = jsonFlag(cmd)
	o.addTo(cmd)
	return cmd
}

func (o *sendOptions) run(cmd *cobra.Command, args []string) error {
	s, err := loadSettings()
	if err != nil {
		return err
	}
	metadata, err := o.metadata()
	if err != nil {
		return err
	}
	if o.source != "" {
		return o.post(cmd, s, metadata, args)
	}
	key := args[0]
	body, err := readBody(cmd, args[1:])
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), o.timeout)
	defer cancel()

	msg := message.NewMessageWithContext(ctx, cmp.Or(o.id, watermill.NewUUID()), body)
	msg.Metadata = metadata
	if err := publishOne(s, key, msg); err != nil {
		return err
	}
	if !routed(s, key) {
		fmt.Fprintf(cmd.ErrOrStderr(),
			"warning: no route in these settings matches; unless another does, the event waits in %s\n",
			s.Broker.Names(webhook.Unrouted).Queue())
	}
	if *o.asJSON {
		return printJSON(cmd.OutOrStdout(), sent{ID: msg.UUID, RoutingKey: key, Bytes: len(body)})
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "sent %s with id %s\n", safe(key), safe(msg.UUID))
	return err
}

// routed leaves out the routes that are bound to another exchange than ours.
func routed(s app.Settings, key string) bool {
	return slices.ContainsFunc(s.Routes, func(route app.RouteSettings) bool {
		return cmp.Or(route.Exchange, s.Broker.Namespace) == s.Broker.Namespace && route.Match.Match(key)
	})
}

func (o *sendOptions) metadata() (message.Metadata, error) {
	metadata := message.Metadata{
		webhook.HeaderContentType: o.contentType,
		webhook.HeaderReceivedAt:  time.Now().UTC().Format(time.RFC3339Nano),
	}
	for i, header := range o.headers {
		name, value, found := strings.Cut(header, ":")
		if name = strings.TrimSpace(name); !found || name == "" {
			return nil, usagef("--header number %d is not Name:value", i+1)
		}
		if lower := strings.ToLower(name); lower == webhook.HeaderContentType || lower == webhook.HeaderContentEncoding {
			name = lower
		}
		metadata[name] = strings.TrimSpace(value)
	}
	return metadata, nil
}

// readBody reads the file that args names, or stdin when that is "-" or missing.
func readBody(cmd *cobra.Command, args []string) ([]byte, error) {
	input := cmd.InOrStdin()
	if len(args) > 0 && args[0] != "-" {
		file, err := os.Open(args[0])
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
