package tests

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"net/url"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/webhooks/tests/harness"
)

// amqpMethod is the payload of a method frame: its class, its method and its arguments.
type amqpMethod []byte

const (
	channelClose    = 20<<16 | 40
	exchangeDeclare = 40<<16 | 10
	exchangeDelete  = 40<<16 | 20
	exchangeBind    = 40<<16 | 30
	queueDeclare    = 50<<16 | 10
	queueBind       = 50<<16 | 20
	queueDelete     = 50<<16 | 40
	queueUnbind     = 50<<16 | 50
	basicAck        = 60<<16 | 80
	basicConsume    = 60<<16 | 20
	basicCancel     = 60<<16 | 30
)

func (m amqpMethod) is(kinds ...uint32) bool {
	return slices.Contains(kinds, binary.BigEndian.Uint32(m))
}

// changes reports whether the method alters the broker, or has just taken events from it.
func (m amqpMethod) changes() bool {
	flags := 6 // after a reserved field, a name and, for an exchange, its type
	switch {
	case m.is(exchangeDeclare):
		flags += 1 + int(m[flags])
		fallthrough
	case m.is(queueDeclare):
		flags += 1 + int(m[flags])
		const passive = 1
		return m[flags]&passive == 0 && !bytes.Contains(m, []byte(".lock"))
	}
	return m.is(exchangeDelete, exchangeBind, queueBind, queueDelete, queueUnbind, basicAck, basicCancel)
}

// tapAMQP returns settings that lead through a proxy, which shows see each method that a client sends. The method goes
// on to the broker when see calls forward, or else when it returns.
func tapAMQP(t *testing.T, rig *harness.Rig, see func(method amqpMethod, forward func())) harness.Env {
	t.Helper()
	target, err := url.Parse(rig.Broker.URL)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })

	relay := func(client net.Conn) {
		defer client.Close()
		broker, err := net.Dial("tcp", target.Host)
		if err != nil {
			return
		}
		defer broker.Close()
		go func() { _, _ = io.Copy(client, broker) }()
		_, err = io.CopyN(broker, client, int64(len("AMQP0091")))
		for header := make([]byte, 7); err == nil; {
			if _, err = io.ReadFull(client, header); err != nil {
				return
			}
			rest := make([]byte, binary.BigEndian.Uint32(header[3:])+1)
			_, err = io.ReadFull(client, rest)
			forward := sync.OnceFunc(func() { _, _ = broker.Write(slices.Concat(header, rest)) })
			if err == nil && header[0] == 1 {
				see(rest[:len(rest)-1], forward)
			}
			forward()
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client)
		}
	}()
	through := *target
	through.Host = listener.Addr().String()
	return harness.Env{"AMQP_URL": through.String()}
}
