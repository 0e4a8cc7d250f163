package rabbit

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	dialTimeout      = 10 * time.Second
	defaultHeartbeat = 10 * time.Second
)

// node is one broker of the list.
type node struct {
	amqp.URI
	url string
}

func (n node) address() string { return net.JoinHostPort(n.Host, strconv.Itoa(n.Port)) }

// link is one AMQP connection and the socket under it.
type link struct {
	*amqp.Connection
	socket  *socket
	blocked atomic.Bool // the broker has a memory or disk alarm, and has stopped reading
}

func (c *Connection) dialNode(ctx context.Context, n node) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()

	conn, err := c.settings.dialSocket(ctx, n)
	if err != nil {
		return nil, err
	}
	sock := newSocket(conn)
	defer context.AfterFunc(ctx, func() { _ = sock.Close() })()

	config := amqp.Config{
		SASL: []amqp.Authentication{n.PlainAuth()}, Vhost: n.Vhost, Heartbeat: n.heartbeat(),
		FrameSize: defaultFrameMax, Locale: "en_US", Properties: amqp.NewConnectionProperties(),
	}
	config.Properties.SetClientConnectionName(c.settings.Namespace + " " + c.name)
	if slices.Contains(n.AuthMechanism, "external") || slices.Contains(n.AuthMechanism, "EXTERNAL") {
		config.SASL = []amqp.Authentication{&amqp.ExternalAuth{}}
	}

	connection, err := amqp.Open(sock, config)
	if err != nil {
		_ = sock.Close()
		if ctx.Err() != nil {
			return nil, fmt.Errorf("%s did not finish the AMQP handshake: %w", n.address(), ctx.Err())
		}
		return nil, n.handshakeError(err)
	}
	sock.tune(connection.Config.FrameSize, connection.Config.Heartbeat)
	l := &link{Connection: connection, socket: sock}
	go c.watchAlarms(l, connection.NotifyBlocked(make(chan amqp.Blocking, 1)))
	return l, nil
}

func (c *Connection) watchAlarms(l *link, alarms <-chan amqp.Blocking) {
	for alarm := range alarms {
		if l.blocked.Store(alarm.Active); alarm.Active {
			c.log.Error("the broker has an alarm, and takes no messages until it ends", "reason", alarm.Reason,
				"advice", "see `rabbitmq-diagnostics alarms`, and give the broker memory or disk")
		} else {
			c.log.Info("the broker's alarm has ended")
		}
	}
}

func (s Settings) dialSocket(ctx context.Context, n node) (net.Conn, error) {
	if n.Scheme != "amqps" {
		return new(net.Dialer).DialContext(ctx, "tcp", n.address())
	}
	config, err := s.TLSConfig(n.ServerName)
	if err != nil {
		return nil, err
	}
	conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", n.address())
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return nil, &RefusedError{fmt.Sprintf("%s: %v. For a private CA, set WEBHOOKS_AMQP_CA_FILE", n.address(), err)}
	}
	return conn, err
}

func (n node) heartbeat() time.Duration {
	if parsed, err := url.Parse(n.url); err == nil {
		if seconds, err := strconv.Atoi(parsed.Query().Get("heartbeat")); err == nil && seconds > 0 {
			return time.Duration(seconds) * time.Second
		}
	}
	return defaultHeartbeat
}

func (n node) handshakeError(err error) error {
	switch {
	case errors.Is(err, amqp.ErrVhost), ReplyCode(err) == amqp.NotAllowed:
		return &RefusedError{fmt.Sprintf("%s has no virtual host %q that this user may open: check WEBHOOKS_AMQP_URL",
			n.address(), n.Vhost)}
	case strings.Contains(err.Error(), "remote error: tls:"): // TLS 1.3 tells a client only after its handshake
		return &RefusedError{fmt.Sprintf("%s: %v. For a broker that wants a client certificate, check "+
			"WEBHOOKS_AMQP_CERT_FILE and WEBHOOKS_AMQP_KEY_FILE", n.address(), err)}
	case ReplyCode(err) == amqp.AccessRefused:
		return &RefusedError{n.address() + " refused the user name or the password: check WEBHOOKS_AMQP_URL"}
	}
	return fmt.Errorf("%s: %w", n.address(), err)
}

// close ends the connection politely if the broker answers in time. A broker under an alarm does not.
func (l *link) close() {
	defer time.AfterFunc(time.Second, func() { _ = l.socket.Close() }).Stop()
	_ = l.Close()
}
