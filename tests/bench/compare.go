package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"text/tabwriter"

	"github.com/stretchr/testify/require"

	"example.com/webhooks/tests/harness"
)

// result is one contender's round.
type result struct {
	score float64 // in the comparison's unit
	peak  int     // the worker's largest resident size, in MB
	usage         // for one event
}

type contender struct {
	name string
	run  func(t harness.T, rig *harness.Rig) result
}

// compare runs the contenders in turn, and prints each one's figures and its ratio to the first.
func (b *bench) compare(title, unit string, contenders ...contender) {
	wanted, err := regexp.Compile(*chosen)
	require.NoError(b.t, err)
	contenders = slices.DeleteFunc(contenders, func(c contender) bool { return !wanted.MatchString(c.name) })
	if len(contenders) == 0 {
		return
	}
	results := make([][]result, len(contenders))
	for range *rounds {
		for i, c := range contenders {
			b.round(func(t harness.T, rig *harness.Rig) { results[i] = append(results[i], c.run(t, rig)) })
		}
	}

	fmt.Printf("\n%s\n", title)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "  \t%s\t\tratio\tworker CPU\tbroker CPU\tPostgres CPU\tbench CPU\tpeak RSS\n", unit)
	score := func(r result) float64 { return r.score }
	_, first, _ := spread(results[0], score)
	for i, c := range contenders {
		least, median, most := spread(results[i], score)
		_, worker, _ := spread(results[i], func(r result) float64 { return r.worker.Seconds() * 1e6 })
		_, broker, _ := spread(results[i], func(r result) float64 { return r.broker.Seconds() * 1e6 })
		_, postgres, _ := spread(results[i], func(r result) float64 { return r.postgres.Seconds() * 1e6 })
		_, own, _ := spread(results[i], func(r result) float64 { return r.bench.Seconds() * 1e6 })
		_, _, peak := spread(results[i], func(r result) float64 { return float64(r.peak) })
		fmt.Fprintf(table, "  %s\t%.0f\t[%.0f, %.0f]\t%.2f\t%.0f µs\t%.0f µs\t%.0f µs\t%.0f µs\t%.0f MB\n",
			c.name, median, least, most, median/first, worker, broker, postgres, own, peak)
	}
	_ = table.Flush()
}

func spread[T any](samples []T, value func(T) float64) (least, median, most float64) {
	values := make([]float64, len(samples))
	for i, sample := range samples {
		values[i] = value(sample)
	}
	slices.Sort(values)
	return values[0], (values[(len(values)-1)/2] + values[len(values)/2]) / 2, values[len(values)-1]
}
