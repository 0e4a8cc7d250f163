package main

import (
	"fmt"
	"sync"
	"time"
)

// row is the result of one fault on one broker with one store.
type row struct {
	tally
	fault, broker, store string
	recovery             time.Duration
}

// report prints each row as it comes.
type report struct {
	mu           sync.Mutex
	rows, failed int
}

const columns = "%-24s %-6s %-8s %8v %9v %6v %5v %8v %8v %8v  %s\n"

func (r *report) add(row row) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rows++
	if r.rows == 1 {
		fmt.Printf(columns, "FAULT", "BROKER", "STORE",
			"ACCEPTED", "DELIVERED", "PARKED", "LOST", "REPEATED", "INVERTED", "RECOVERY", "RESULT")
	}
	result := "ok"
	if len(row.problems) > 0 {
		r.failed++
		result = "FAILED"
	}
	fmt.Printf(columns, row.fault, row.broker, row.store, row.accepted, row.delivered, row.parked, row.lost,
		row.repeated, row.inverted, fmt.Sprintf("%.1fs", row.recovery.Seconds()), result)
	for _, problem := range row.problems {
		fmt.Println("    " + problem)
	}
}

// conclude prints the verdict, and reports whether it is good.
func (r *report) conclude(completed bool) bool {
	switch {
	case !completed:
		fmt.Println("\nthe drill could not run to its end")
	case r.rows == 0:
		fmt.Println("none of these faults applies to these stores")
	default:
		fmt.Printf("\n%d of %d passed\n", r.rows-r.failed, r.rows)
	}
	return completed && r.rows > 0 && r.failed == 0
}
