package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"example.com/webhooks/internal/ops/dlq"
)

func dlqImportCommand() *cobra.Command {
	var o dlq.ImportOptions
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Park the events of an export again; - reads standard input",
		Args:  cobra.ExactArgs(1),
	}
	newDLQRun(cmd, "park everything on the route of this `name` (default: where each event was)",
		func(r *dlqRun, args []string) error {
			file, err := openSeekable(args[0], r.InOrStdin())
			if err != nil {
				return err
			}
			defer file.Close()

			o.By, o.Route = operator(), r.route
			result, err := r.client.Import(r.Context(), file, o)
			if errors.Is(err, dlq.ErrChecksum) {
				return fmt.Errorf("%w. If you edited it on purpose, use --no-verify", err)
			} else if err != nil {
				return err
			}
			verb := "Imported"
			if o.DryRun {
				verb = "Would import"
			}
			return r.result(result, "%s %s, leaving out %d already parked.", verb, dlq.Events(result.Imported), result.Skipped)
		})
	cmd.Flags().BoolVar(&o.DryRun, "dry-run", false, "only check the file, and count")
	cmd.Flags().BoolVar(&o.NoVerify, "no-verify", false, "accept a file that does not match its checksum")
	return cmd
}

// openSeekable copies a pipe to a nameless file, because an import is checked in full before any of it is sent.
func openSeekable(path string, stdin io.Reader) (*os.File, error) {
	source := stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, usageError{err}
		}
		if _, err := file.Seek(0, io.SeekStart); err == nil {
			return file, nil
		}
		defer file.Close()
		source = file
	}
	spool, err := os.CreateTemp("", "webhooks-import-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(spool.Name())
	_, copyErr := io.Copy(spool, source)
	_, seekErr := spool.Seek(0, io.SeekStart)
	return spool, cmp.Or(copyErr, seekErr)
}
