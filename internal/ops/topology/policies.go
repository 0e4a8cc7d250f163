package topology

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/webhooks/internal/rabbit"
)

// leastDeliveryLimit is the lowest limit under which the dlq commands can renew an event before it is dropped.
const leastDeliveryLimit = 5

// listedQueue is a queue as the management API describes it.
type listedQueue struct {
	Name           string           `json:"name"`
	Arguments      rabbit.Arguments `json:"arguments"`
	Policy         string           `json:"policy"`
	OperatorPolicy string           `json:"operator_policy"`
	// Definition is the two policies as the broker has merged them. It is missing while the broker has no statistics.
	Definition json.RawMessage `json:"effective_policy_definition"`
}

// planPolicies names the policies under which the queue can drop events.
func (m *Manager) planPolicies(wanted rabbit.Queue, q listedQueue) {
	if q.Definition == nil {
		m.report(Unchecked, "policies of queue "+q.Name, "the broker has no statistics for it yet")
		return
	}
	var policy rabbit.Arguments
	_ = json.Unmarshal(q.Definition, &policy) // some versions write an empty one as a list
	setting := func(name string) any {
		// RabbitMQ lets an argument outrank a policy, except for overflow.
		if argument, ok := q.Arguments["x-"+name]; ok && (name != "overflow" || policy[name] == nil) {
			return argument
		}
		return policy[name]
	}
	warn := func(kind Kind, name, effect string) {
		if wanted.Foreign {
			kind = Caution // the team's own choice
		}
		if value, ok := policy[name]; ok {
			text, _ := json.Marshal(value) //nolint:errchkjson // it was parsed; %v would print 1e+06
			m.report(kind, "queue "+q.Name, "%s sets %s to %s, so %s", q.policyNames(), name, text, effect)
		}
	}

	deadLetters := setting("dead-letter-exchange") != nil && setting("dead-letter-strategy") == "at-least-once"
	warn(Unsafe, "expires", "the broker deletes the queue, with its events, once it is unused")
	if setting("overflow") != "reject-publish" {
		const dropsOldest = "the oldest events are dropped when the queue is full"
		warn(Unsafe, "max-length", dropsOldest)
		warn(Unsafe, "max-length-bytes", dropsOldest)
		if deadLetters {
			warn(Unsafe, "overflow", "what the queue dead-letters can be lost on the way: only reject-publish prevents that")
		}
	}
	if !deadLetters {
		warn(Unsafe, "message-ttl", "older events are dropped")
		if limit, _ := policy["delivery-limit"].(float64); limit >= leastDeliveryLimit {
			warn(Caution, "delivery-limit", "an event that other programs read that often is dropped; our commands renew it")
		} else if limit >= 0 {
			warn(Unsafe, "delivery-limit", fmt.Sprintf("reading can drop events: allow %d or more", leastDeliveryLimit))
		}
	}

	// A queue from `export --policies` has lost its policy if another outranks that.
	if fixed, needed := splitPolicy(wanted.Arguments); len(q.Arguments) <= len(fixed) && !m.Broker.Declare {
		lacking := slices.DeleteFunc(slices.Sorted(maps.Keys(needed)), func(name string) bool {
			return setting(name) != nil || name == "overflow" && wanted.Earlier != nil
		})
		if len(lacking) > 0 {
			m.report(Unsafe, "queue "+q.Name, "neither its arguments nor %s sets %s; "+
				"`webhooks topology export --policies` has what it needs", q.policyNames(), strings.Join(lacking, ", "))
		}
	}
}

func (q listedQueue) policyNames() string {
	switch {
	case q.Policy != "" && q.OperatorPolicy != "":
		return "policy " + q.Policy + " or operator policy " + q.OperatorPolicy
	case q.OperatorPolicy != "":
		return "operator policy " + q.OperatorPolicy
	case q.Policy != "":
		return "policy " + q.Policy
	}
	return "any policy"
}
