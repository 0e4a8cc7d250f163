package main

import (
	"cmp"
	"fmt"
	"slices"
)

// credit is an event, as the drill sent it.
type credit struct {
	ID              string
	Account, Amount int
}

// account is a row that the credits' handler updates.
type account struct{ ID, Balance int }

// receipt is a row that the handler of a credit's follow-up event inserts.
type receipt struct {
	Credit  string
	Balance int // of the credit's account, just after it
}

// report is one row of the table.
type report struct {
	twice    int // copies that were sent beyond each credit's first
	inFlight int // the fewest credits that were still to be paid at any kill

	receipts, wrongBalances, parked int

	problems []string
}

// audit compares the tables with what was sent.
func (r *report) audit(sent []credit, accounts []account, receipts []receipt) {
	credits, due := map[string]credit{}, map[int]int{}
	for _, c := range sent {
		credits[c.ID] = c
		due[c.Account] += c.Amount
	}
	var wrong []string
	for _, a := range accounts {
		if a.Balance != due[a.ID] {
			wrong = append(wrong, fmt.Sprintf("account %d by %+d", a.ID, a.Balance-due[a.ID]))
		}
	}
	r.receipts, r.wrongBalances = len(receipts), len(wrong)
	r.object(wrong, "balances are off")

	// In the order of their balances, an account's receipts tell its history. One from a transaction that was rolled
	// back would not fit, even if the credit's next attempt made the totals right.
	var missing, repeated, misfits []string
	written, balances := map[string]int{}, map[int]int{}
	slices.SortFunc(receipts, func(a, b receipt) int { return cmp.Compare(a.Balance, b.Balance) })
	for _, receipt := range receipts {
		c, known := credits[receipt.Credit]
		if written[receipt.Credit]++; written[receipt.Credit] > 1 {
			repeated = append(repeated, receipt.Credit)
		} else if !known || receipt.Balance != balances[c.Account]+c.Amount {
			misfits = append(misfits, receipt.Credit)
		}
		balances[c.Account] = receipt.Balance
	}
	for _, c := range sent {
		if written[c.ID] == 0 {
			missing = append(missing, c.ID)
		}
	}
	r.object(missing, "credits have no receipt")
	r.object(repeated, "receipts are repeats")
	r.object(misfits, "receipts show a balance that does not follow from the one before")

	if r.parked > 0 {
		r.objectf("%d events are parked", r.parked)
	}
	if r.inFlight <= 0 {
		r.objectf("a kill came when all work was done, and so showed nothing")
	}
}

// verdict judges a take. A mutant passes only if it was caught, and by its balances.
func (r *report) verdict(mutant bool) (result string, passed bool) {
	switch {
	case mutant && r.wrongBalances > 0:
		return "caught, as it must be", true
	case mutant:
		return "NOT CAUGHT", false
	case len(r.problems) > 0:
		return "FAILED", false
	}
	return "ok", true
}

func (r *report) object(examples []string, what string) {
	if len(examples) > 0 {
		r.objectf("%d %s, such as %q", len(examples), what, examples[:min(len(examples), 3)])
	}
}

func (r *report) objectf(format string, args ...any) {
	r.problems = append(r.problems, fmt.Sprintf(format, args...))
}
