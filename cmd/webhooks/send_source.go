package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/webhooks/internal/app"
	"example.com/webhooks/internal/ingress"
	"example.com/webhooks/internal/ingress/provider"
	"example.com/webhooks/internal/settings"
	"example.com/webhooks/internal/webhook"
)

// sourceOptions are the flags with which send goes through the ingress.
type sourceOptions struct {
	source    string
	eventType string
	to        string
}

type posted struct {
	Source string `json:"source"`
	Status int    `json:"status"`
	Answer string `json:"answer,omitempty"`
	Bytes  int    `json:"bytes"`
}

func (o *sourceOptions) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&o.source, "source", "", "sign the body as this `source`'s provider would, and POST it to the ingress")
	flags.StringVar(&o.eventType, "type", "",
		"with --source: the event's `type`, for a provider that has it in a header (default the file's name)")
	flags.StringVar(&o.to, "to", "", "with --source: the ingress's base `URL` (default from HTTP_ADDR)")
}

func (o *sourceOptions) checkArgs(cmd *cobra.Command, args []string) error {
	switch {
	case o.source != "" && len(args) > 1:
		return errors.New("--source takes only a file: the ingress makes the routing key")
	case o.source != "":
		return nil
	case o.eventType != "" || o.to != "":
		return errors.New("--type and --to need --source")
	default:
		return cobra.RangeArgs(1, 2)(cmd, args)
	}
}

// post plays the provider.
func (o *sendOptions) post(cmd *cobra.Command, s app.Settings, headers map[string]string, args []string) error {
	i := slices.Index(s.SourceNames(), strings.ToLower(strings.TrimSpace(o.source)))
	if i < 0 {
		return usagef("there is no source %q: WEBHOOKS_SOURCE_<NAME>_SECRETS defines one, and these settings have %s",
			o.source, cmp.Or(strings.Join(s.SourceNames(), ", "), "none"))
	}
	source := s.Sources[i]
	body, err := readBody(cmd, args)
	if err != nil {
		return err
	}
	label := provider.Label{ID: o.id, Type: o.eventType}
	if label.Type == "" && len(args) > 0 && args[0] != "-" {
		label.Type = strings.TrimSuffix(filepath.Base(args[0]), filepath.Ext(args[0]))
	}

	ctx, cancel := context.WithTimeout(cmd.Context(), o.timeout)
	defer cancel()
	event := provider.Event{Label: label, Body: body, ContentType: headers[webhook.HeaderContentType]}
	request, err := ingress.NewRequest(ctx, cmp.Or(o.to, localURL(s.Ingress.Addr)), source, event)
	if err != nil {
		return usageError{err}
	}
	for name, value := range headers {
		if name != webhook.HeaderContentType && name != webhook.HeaderReceivedAt {
			request.Header.Set(name, value)
		}
	}
	status, answer, err := roundTrip(request)
	if err != nil {
		return err
	}
	summary := strings.TrimSpace(fmt.Sprintf("%d %s", status, http.StatusText(status)))
	if answer != "" {
		summary += ": " + safe(answer)
	}
	if status/100 != 2 {
		return fmt.Errorf("the ingress answered %s", summary)
	}
	if *o.asJSON {
		return printJSON(cmd.OutOrStdout(), posted{Source: source.Name, Status: status, Answer: answer, Bytes: len(body)})
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "sent %d bytes to %s: %s\n", len(body), request.URL.Path, summary)
	return err
}

// localURL turns an address to listen on into one to call.
func localURL(addr settings.Address) string {
	host, port, _ := net.SplitHostPort(string(addr))
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return (&url.URL{Scheme: "http", Host: net.JoinHostPort(host, port)}).String()
}

// roundTrip follows no redirect, which would hand a provider's token to another host.
func roundTrip(request *http.Request) (status int, answer string, err error) {
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return 0, "", fmt.Errorf("no answer from the ingress; is `webhooks run` running? %w", errors.Unwrap(err))
	}
	defer response.Body.Close()
	const longest = 1024
	text, err := io.ReadAll(io.LimitReader(response.Body, longest))
	return response.StatusCode, strings.TrimSpace(string(text)), err
}
