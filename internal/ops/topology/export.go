package topology

import (
	"net/url"
	"regexp"
	"strings"

	"example.com/webhooks/internal/rabbit"
	"example.com/webhooks/internal/webhook"
)

// policyPriority is above the default of 0, since a queue obeys one policy only.
const policyPriority = 10

// ExportOptions choose the form of [Definitions].
type ExportOptions struct {
	Policies  bool   // put in policies whatever need not be an argument
	TriageURL string // if set, shovel each DLQ to a queue of the same name on this broker
}

// Definitions is the file that `rabbitmqctl import_definitions` and the management page read.
type Definitions struct {
	Exchanges  []exchangeDefinition `json:"exchanges"`
	Queues     []queueDefinition    `json:"queues"`
	Bindings   []bindingDefinition  `json:"bindings"`
	Policies   []policyDefinition   `json:"policies,omitempty"`
	Parameters []shovelDefinition   `json:"parameters,omitempty"`
}

type queueDefinition struct {
	VHost      string           `json:"vhost"`
	Name       string           `json:"name"`
	Durable    bool             `json:"durable"`
	AutoDelete bool             `json:"auto_delete"`
	Arguments  rabbit.Arguments `json:"arguments"`
}

type exchangeDefinition struct {
	queueDefinition
	Type string `json:"type"`
}

type bindingDefinition struct {
	VHost           string           `json:"vhost"`
	Source          string           `json:"source"`
	RoutingKey      string           `json:"routing_key"`
	Destination     string           `json:"destination"`
	DestinationType string           `json:"destination_type"`
	Arguments       rabbit.Arguments `json:"arguments"`
}

type policyDefinition struct {
	VHost      string           `json:"vhost"`
	Name       string           `json:"name"`
	Pattern    string           `json:"pattern"`
	ApplyTo    string           `json:"apply-to"`
	Priority   int              `json:"priority"`
	Definition rabbit.Arguments `json:"definition"`
}

type shovelDefinition struct {
	VHost     string `json:"vhost"`
	Name      string `json:"name"`
	Component string `json:"component"`
	Value     shovel `json:"value"`
}

type shovel struct {
	SourceURL      string           `json:"src-uri"`
	SourceQueue    string           `json:"src-queue"`
	SourceArgs     rabbit.Arguments `json:"src-queue-args"` // it may start before the import has declared its queue
	TargetURL      string           `json:"dest-uri"`
	TargetQueue    string           `json:"dest-queue"`
	TargetArgs     rabbit.Arguments `json:"dest-queue-args"`
	ForwardHeaders bool             `json:"dest-add-forward-headers"` // x-shovelled, which names the cluster of origin
	AckMode        string           `json:"ack-mode"`
}

// Export returns the routes' topology as definitions. It leaves out the team's own exchanges and queues.
func Export(broker rabbit.Settings, routes []webhook.Route, options ExportOptions) Definitions {
	var d Definitions
	t, vhost := rabbit.NewTopology(broker.Namespace, routes...), broker.VirtualHost()
	define := func(kind, name string, arguments rabbit.Arguments) queueDefinition {
		if arguments == nil {
			arguments = rabbit.Arguments{} // the broker refuses null
		}
		if fixed, policy := splitPolicy(arguments); options.Policies && len(policy) > 0 {
			arguments = fixed
			d.Policies = append(d.Policies, policyDefinition{
				VHost: vhost, Name: name, Pattern: "^" + regexp.QuoteMeta(name) + "$", ApplyTo: kind,
				Priority: policyPriority, Definition: policy,
			})
		}
		return queueDefinition{VHost: vhost, Name: name, Durable: true, Arguments: arguments}
	}

	for _, e := range t.Exchanges {
		if !e.Foreign {
			d.Exchanges = append(d.Exchanges, exchangeDefinition{define("exchanges", e.Name, e.Arguments), e.Kind})
		}
	}
	for _, q := range t.Queues {
		if q.Foreign {
			continue
		}
		queue := define("queues", q.Name, q.Arguments)
		d.Queues = append(d.Queues, queue)
		if options.TriageURL != "" && q.Name == broker.Names(q.Route).DLQ() {
			d.Parameters = append(d.Parameters, shovelDefinition{VHost: vhost, Name: q.Name, Component: "shovel", Value: shovel{
				SourceURL:   "amqp:///" + url.PathEscape(vhost), // no host: the node that runs the shovel
				SourceQueue: q.Name, SourceArgs: queue.Arguments,
				TargetURL: options.TriageURL, TargetQueue: q.Name, TargetArgs: q.Arguments,
				ForwardHeaders: true, AckMode: "on-confirm",
			}})
		}
	}
	for _, b := range t.Bindings {
		d.Bindings = append(d.Bindings, bindingDefinition{
			VHost: vhost, Source: b.Exchange, RoutingKey: b.Key, Destination: b.Queue, DestinationType: "queue",
			Arguments: rabbit.Arguments{},
		})
	}
	return d
}

// splitPolicy separates the arguments that no policy can set from the rest, which it spells as a policy does.
func splitPolicy(arguments rabbit.Arguments) (fixed, policy rabbit.Arguments) {
	fixed, policy = rabbit.Arguments{}, rabbit.Arguments{}
	for name, value := range arguments {
		if name == "x-queue-type" || name == "x-single-active-consumer" {
			fixed[name] = value
		} else {
			policy[strings.TrimPrefix(name, "x-")] = value
		}
	}
	return fixed, policy
}
