package main

import (
	"cmp"
	"errors"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"example.com/webhooks/internal/ops/dlq"
	"example.com/webhooks/internal/webhook"
)

func dlqExportCommand() *cobra.Command {
	var path string
	var redact []webhook.Field
	cmd := &cobra.Command{
		Use:   "export --out FILE",
		Short: "Copy dead letters to a file, with a checksum",
		Example: `  webhooks dlq export --route billing --out billing.jsonl
  webhooks dlq export --redact body:customer.email --out - | aws s3 cp - s3://audit/dead-letters.jsonl`,
		Args: cobra.NoArgs,
	}
	r := newDLQRun(cmd, everyRoute, func(r *dlqRun, _ []string) error { return dlqExport(r, path, redact) })
	r.addFilterFlags()
	r.flag("out", "a new `file`, or - for standard output", setTo(&path))
	r.flag("redact", "mask these `fields`, such as body:items.*.card,header:X-User; the copy cannot be imported",
		func(text string) error {
			for name := range strings.SplitSeq(text, ",") {
				var field webhook.Field
				if err := field.UnmarshalText([]byte(name)); err != nil || field == "" {
					return cmp.Or(err, errors.New("one of its fields is empty"))
				}
				redact = append(redact, field)
			}
			return nil
		})
	_ = cmd.MarkFlagRequired("out")
	return cmd
}

func dlqExport(r *dlqRun, path string, redact []webhook.Field) error {
	if path == "-" && term.IsTerminal(int(os.Stdout.Fd())) {
		return usagef("--out - is for a pipe; `webhooks dlq show ID --body` shows an event on a terminal")
	}
	routes, err := r.routes()
	if err != nil {
		return err
	}
	var redactor *dlq.Redactor
	if len(redact) > 0 {
		redactor = dlq.NewRedactor(redact)
		if err := r.client.CheckRedactor(r.Context(), routes, r.filter, redactor); err != nil {
			return err
		}
	}
	var export *dlq.Exporter
	if namespace := r.client.Broker.Namespace; path == "-" {
		signal.Ignore(syscall.SIGPIPE) // dying of it would hand the queue back out of order
		export = dlq.NewExporter(r.OutOrStdout(), namespace, time.Now(), redactor)
		r.SetOut(r.ErrOrStderr())
	} else if export, err = dlq.CreateExport(path, namespace, redactor); err != nil {
		return err
	}

	seal, err := r.client.Export(r.Context(), routes, r.filter, export)
	if err != nil {
		return err
	}
	return r.result(seal, "Exported %s to %s, with SHA-256 %s.", dlq.Events(seal.Count), path, seal.SHA256)
}
