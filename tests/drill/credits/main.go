// Credits drills the promise of postgres.On and postgres.OnBatch. It sends credits to two replicas of the real binary,
// kills a worker, the broker and Postgres while they work, and then audits the accounts and the receipts. It starts its
// own servers. docs/guarantees.md says how to read what it prints.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/testenv"
	"example.com/webhooks/tests/harness"
)

var (
	seed     = flag.Uint64("seed", 1, "chooses the credits, and the order and the moments of the kills")
	size     = flag.Int("credits", 20_000, "how many credits each kind of handler gets")
	kills    = flag.Int("kills", 3, "how often each of a worker, the broker and Postgres is killed")
	version  = flag.String("broker", "4.2", "the RabbitMQ version")
	patience = flag.Duration("patience", time.Minute, "how long the workers may make no progress")
	logs     = flag.String("logs", "", "a folder in which to keep the workers' logs")
)

// smallestWave is the fewest credits for each kill. With fewer, the workers could finish them before it.
const smallestWave = 1000

// take is one run, with one kind of handler.
type take struct {
	name     string
	handlers string // as testdata/routes.go knows them
	credits  int
	victims  []victim
	mutant   bool // its handler is wrong, and the audit must say so
}

func takes() []take {
	everyone := slices.Repeat([]victim{(*bank).killWorker, (*bank).killBroker, (*bank).killPostgres}, *kills)
	return []take{
		{name: "postgres.On", handlers: "single", credits: *size, victims: everyone},
		{name: "postgres.OnBatch", handlers: "batch", credits: *size, victims: everyone},
		{
			name: "a write outside", handlers: "mutant", mutant: true,
			credits: 2 * smallestWave, victims: []victim{(*bank).killWorker, (*bank).killWorker},
		},
	}
}

// servers are shared by the takes, which run one after another.
type servers struct {
	rabbit   *testenv.Rabbit
	postgres *testenv.Postgres
}

func main() {
	flag.Parse()
	if flag.NArg() > 0 || *kills < 1 || *size < 3**kills*smallestWave {
		fmt.Fprintf(os.Stderr, "the drill takes only flags, with -kills at least 1 and -credits at least %d times that\n",
			3*smallestWave)
		os.Exit(2)
	}
	if !harness.Script(run) {
		os.Exit(1)
	}
}

const columns = "%-17s %7v %5v %5v %9v %8v %14v %6v %6v  %s\n"

func run(t harness.T) {
	var on servers
	var err error
	on.postgres, err = testenv.StartPostgres(context.Background())
	require.NoError(t, err)
	t.Cleanup(on.postgres.Close)
	on.rabbit, err = testenv.StartRabbit(context.Background(), testenv.RabbitOptions{Version: *version})
	require.NoError(t, err)
	t.Cleanup(on.rabbit.Close)
	binary := harness.BuildWithRoutes(t, "tests/drill/credits/testdata/routes.go")

	fmt.Printf("seed %d, RabbitMQ %s\n\n"+columns, *seed, *version,
		"HANDLER", "CREDITS", "TWICE", "KILLS", "IN FLIGHT", "RECEIPTS", "WRONG BALANCES", "PARKED", "TIME", "RESULT")
	for _, one := range takes() {
		var r report
		began := time.Now()
		completed := harness.Script(func(t harness.T) { r = openBank(t, on, binary, one).run() })
		require.True(t, completed, "%s could not run to its end", one.name)

		result, passed := r.verdict(one.mutant)
		fmt.Printf(columns, one.name, one.credits, r.twice, len(one.victims), r.inFlight, r.receipts, r.wrongBalances,
			r.parked, time.Since(began).Round(time.Second), result)
		for _, problem := range r.problems {
			fmt.Println("    " + problem)
		}
		if !passed {
			t.Errorf("the drill has failed for %s", one.name)
		}
	}
}
