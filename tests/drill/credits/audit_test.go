package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheAuditObjectsToEachKindOfError(t *testing.T) {
	t.Parallel()
	sent := []credit{{"a", 1, 10}, {"b", 1, 5}}
	exact := []receipt{{"a", 15}, {"b", 5}}
	for want, books := range map[string]struct {
		balance, parked, idle int
		receipts              []receipt
	}{
		"":                            {balance: 15, receipts: exact},
		"account 1 by +10":            {balance: 25, receipts: exact},
		"account 1 by -5":             {balance: 10, receipts: exact},
		"1 credits have no receipt":   {balance: 15, receipts: []receipt{{"b", 5}}},
		"1 receipts are repeats":      {balance: 15, receipts: []receipt{{"a", 15}, {"b", 5}, {"b", 5}}},
		"1 receipts show a balance":   {balance: 15, receipts: []receipt{{"a", 10}, {"b", 5}}},
		`such as ["never sent"]`:      {balance: 15, receipts: []receipt{{"a", 15}, {"b", 5}, {"never sent", 0}}},
		"1 events are parked":         {balance: 15, receipts: exact, parked: 1},
		"came when all work was done": {balance: 15, receipts: exact, idle: 1},
	} {
		r := report{parked: books.parked, inFlight: 1 - books.idle}
		r.audit(sent, []account{{1, books.balance}}, books.receipts)
		assert.Contains(t, strings.Join(r.problems, "\n"), want)
		_, passed := r.verdict(false)
		assert.Equal(t, want == "", passed, want)
		_, caught := r.verdict(true)
		assert.Equal(t, books.balance != 15, caught, want)
	}
}
