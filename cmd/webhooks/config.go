package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"example.com/webhooks/internal/settings"
)

type configRow struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	From  string `json:"from"`
}

func configCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "config",
		Short: "Check the settings and print them, with secrets masked",
		Args:  cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		s, err := loadSettingsToRun()
		if err != nil {
			return err
		}
		for _, warning := range s.Warnings {
			fmt.Fprintln(cmd.ErrOrStderr(), "warning:", safe(warning))
		}
		rows := make([]configRow, len(s.Variables))
		for i, v := range s.Variables {
			rows[i] = configRow{Name: settings.Prefix + v.Name, Value: v.Value, From: "default"}
			if v.Set {
				rows[i].From = "environment"
			}
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), rows...)
		}
		out := newTable(cmd.OutOrStdout(), "VARIABLE", "FROM", "VALUE")
		for _, row := range rows {
			out.row(row.Name, row.From, cmp.Or(row.Value, "-"))
		}
		return out.Flush()
	}
	return cmd
}
