package topology

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"example.com/webhooks/internal/rabbit"
)

// Settings say where the management API is. Nothing needs it, but AMQP cannot list queues or bindings.
type Settings struct {
	ManagementURL string `env:"MANAGEMENT_URL" secret:"true" doc:"RabbitMQ's HTTP API, such as https://user:password@host:15671, with which the topology commands find leftover queues, stale bindings and unsafe policies."`
}

// Problems returns what is wrong with the settings, by variable name.
func (s Settings) Problems() map[string]error {
	if _, err := s.baseURL(); err != nil && s.ManagementURL != "" {
		return map[string]error{"MANAGEMENT_URL": err}
	}
	return nil
}

// baseURL quotes nothing in its error, since any part of a malformed URL may be part of a password.
func (s Settings) baseURL() (*url.URL, error) {
	base, err := url.Parse(strings.TrimSpace(s.ManagementURL))
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "" || base.User == nil ||
		strings.Contains(base.Path+base.RawQuery+base.Fragment, "@") {
		return nil, errors.New("must look like https://user:password@host:15671; " +
			"percent-encode any of / ? # % @ in the password")
	}
	// People copy the address of the management page, or of the API.
	base.Path, base.RawQuery, base.Fragment = strings.TrimSuffix(strings.TrimSuffix(base.Path, "/"), "/api"), "", ""
	return base, nil
}

// inventory is every queue of the virtual host, and every binding to one.
type inventory struct {
	queues   map[string]listedQueue
	bindings []rabbit.Binding
}

func (found *inventory) queue(name string) (q listedQueue, ok bool) {
	if found != nil {
		q, ok = found.queues[name]
	}
	return q, ok
}

// list asks the management API, and returns nil when there is none. It only reads: changes go through AMQP.
func (m *Manager) list(ctx context.Context) (*inventory, error) {
	if m.Settings.ManagementURL == "" {
		return nil, nil //nolint:nilnil // having no API is no fault
	}
	const columns = "columns=name,arguments,policy,operator_policy,effective_policy_definition"
	queues, err := fetch[listedQueue](ctx, m, "queues", columns+"&disable_stats=true")
	if err == nil && len(queues) > 0 && queues[0].Definition == nil {
		// Older brokers tell a queue's policies only with its statistics, which are slower, and seconds out of date.
		queues, err = fetch[listedQueue](ctx, m, "queues", columns)
	}
	if err != nil {
		return nil, err
	}
	bindings, err := fetch[bindingDefinition](ctx, m, "bindings", "")
	if err != nil {
		return nil, err
	}

	found := inventory{queues: map[string]listedQueue{}}
	for _, queue := range queues {
		found.queues[queue.Name] = queue
	}
	for _, b := range bindings {
		// Every queue is bound to the nameless exchange, and none of our bindings has arguments.
		if b.DestinationType == "queue" && b.Source != "" && len(b.Arguments) == 0 {
			found.bindings = append(found.bindings, rabbit.Binding{Exchange: b.Source, Key: b.RoutingKey, Queue: b.Destination})
		}
	}
	return &found, nil
}

func fetch[T any](ctx context.Context, m *Manager, kind, query string) (items []T, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("list the %s through WEBHOOKS_MANAGEMENT_URL: %w", kind, err)
		}
	}()
	base, err := m.Settings.baseURL()
	if err != nil {
		return nil, err
	}
	config, err := m.Broker.TLSConfig("")
	if err != nil {
		return nil, err
	}
	user := base.User
	base.User = nil // so that no error can quote it
	target := fmt.Sprintf("%s/api/%s/%s?%s", base, kind, url.PathEscape(m.Broker.VirtualHost()), query)
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target, http.NoBody)
	if err != nil {
		return nil, err
	}
	password, _ := user.Password()
	req.SetBasicAuth(user.Username(), password)

	transport := &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}
	client := http.Client{Timeout: time.Minute, Transport: transport}
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusOK:
		err = json.NewDecoder(resp.Body).Decode(&items)
		return items, err
	case http.StatusUnauthorized, http.StatusForbidden:
		return nil, fmt.Errorf("%s: check the password, and that the user has the tag management", resp.Status)
	}
	return nil, errors.New(resp.Status)
}
