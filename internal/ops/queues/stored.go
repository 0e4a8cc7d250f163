package queues

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"

	"example.com/webhooks/internal/rabbit"
)

// Stored is a message as JSON, with nothing lost. Exports hold it, so its form must never change.
type Stored struct {
	Exchange        Text        `json:"exchange,omitempty"`
	RoutingKey      Text        `json:"routing_key,omitempty"`
	MessageID       Text        `json:"message_id,omitempty"`
	ContentType     Text        `json:"content_type,omitempty"`
	ContentEncoding Text        `json:"content_encoding,omitempty"`
	CorrelationID   Text        `json:"correlation_id,omitempty"`
	ReplyTo         Text        `json:"reply_to,omitempty"`
	Expiration      Text        `json:"expiration,omitempty"`
	Type            Text        `json:"type,omitempty"`
	UserID          Text        `json:"user_id,omitempty"`
	AppID           Text        `json:"app_id,omitempty"`
	Priority        uint8       `json:"priority,omitempty"`
	Timestamp       *int64      `json:"timestamp,omitempty"` // Unix seconds
	Headers         storedTable `json:"headers,omitempty"`
	Body            Text        `json:"body"`
}

// Store returns the message in its stored form.
func Store(m *Message) Stored {
	s := Stored{
		Exchange: Text(m.Exchange), RoutingKey: Text(m.RoutingKey), MessageID: Text(m.MessageId),
		ContentType: Text(m.ContentType), ContentEncoding: Text(m.ContentEncoding), CorrelationID: Text(m.CorrelationId),
		ReplyTo: Text(m.ReplyTo), Expiration: Text(m.Expiration), Type: Text(m.Type), UserID: Text(m.UserId),
		AppID: Text(m.AppId), Priority: m.Priority, Headers: storeTable(m.Headers), Body: Text(m.Body),
	}
	if !m.Timestamp.IsZero() {
		s.Timestamp = new(m.Timestamp.Unix())
	}
	return s
}

// Message is the inverse of [Store]. It refuses what AMQP could not carry.
func (s Stored) Message() (*Message, error) {
	headers, err := s.Headers.load(0)
	m := &Message{
		Exchange: string(s.Exchange), RoutingKey: string(s.RoutingKey), MessageId: string(s.MessageID),
		ContentType: string(s.ContentType), ContentEncoding: string(s.ContentEncoding),
		CorrelationId: string(s.CorrelationID), ReplyTo: string(s.ReplyTo), Expiration: string(s.Expiration),
		Type: string(s.Type), UserId: string(s.UserID), AppId: string(s.AppID),
		Priority: s.Priority, Headers: headers, Body: []byte(s.Body),
	}
	if s.Timestamp != nil {
		m.Timestamp = time.Unix(*s.Timestamp, 0)
	}
	if max(len(s.RoutingKey), len(s.MessageID), len(s.ContentType), len(s.ContentEncoding), len(s.CorrelationID),
		len(s.ReplyTo), len(s.Type), len(s.AppID)) > math.MaxUint8 {
		err = fmt.Errorf("a property has over %d bytes", math.MaxUint8)
	}
	return m, err
}

// Restore returns a parked message as it should go back into a DLQ. Unlike [rabbit.Republish], it keeps the reason.
func Restore(m *Message) amqp.Publishing {
	msg := rabbit.Republish(m)
	for name, value := range m.Headers {
		if name != "CC" && name != "BCC" && name != "x-delivery-count" && name != "x-acquired-count" {
			msg.Headers[name] = value
		}
	}
	return msg
}

// Text is any bytes. In JSON it is itself where it can be, and otherwise "base64:" and their encoding.
type Text string

const base64Prefix = "base64:"

func (t Text) encoded() string {
	if utf8.ValidString(string(t)) && !strings.HasPrefix(string(t), base64Prefix) {
		return string(t)
	}
	return base64Prefix + base64.StdEncoding.EncodeToString([]byte(t))
}

// MarshalText implements [encoding.TextMarshaler].
func (t Text) MarshalText() ([]byte, error) { return []byte(t.encoded()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (t *Text) UnmarshalText(text []byte) (err error) {
	if encoded, ok := strings.CutPrefix(string(text), base64Prefix); ok {
		text, err = base64.StdEncoding.DecodeString(encoded)
	}
	*t = Text(text)
	return err
}

// storedTable holds each value as a JSON string, boolean, null or array where that says it all, and otherwise as an
// object that names the type, such as {"int32":"5"}. Numbers are quoted, since jq and JavaScript round large ones.
type storedTable map[string]any

func storeTable(table amqp.Table) storedTable {
	stored := make(storedTable, len(table))
	for name, value := range table {
		stored[Text(name).encoded()] = storeValue(value)
	}
	return stored
}

func storeValue(value any) any {
	switch v := value.(type) {
	case nil, bool:
		return v
	case string:
		return Text(v).encoded()
	case []any:
		elements := make([]any, len(v))
		for i, element := range v {
			elements[i] = storeValue(element)
		}
		return elements
	case amqp.Table:
		return map[string]any{"table": map[string]any(storeTable(v))}
	case []byte:
		return map[string]any{"bytes": Text(v).encoded()}
	case time.Time:
		return map[string]any{"timestamp": strconv.FormatInt(v.Unix(), 10)}
	case amqp.Decimal:
		return map[string]any{"decimal": rabbit.HeaderText(v)}
	}
	return map[string]any{fmt.Sprintf("%T", value): fmt.Sprint(value)}
}

func (t storedTable) load(depth int) (amqp.Table, error) {
	table := make(amqp.Table, len(t))
	for encoded, stored := range t {
		var name Text
		err := name.UnmarshalText([]byte(encoded))
		if err == nil && len(name) > math.MaxUint8 {
			err = fmt.Errorf("its name has over %d bytes", math.MaxUint8)
		}
		if err == nil {
			table[string(name)], err = loadValue(stored, depth)
		}
		if err != nil {
			return nil, fmt.Errorf("header %.40q: %w", encoded, err)
		}
	}
	return table, nil
}

var errUntyped = errors.New(`the value is not text, true, false, null, a list or an object such as {"int32":"5"}`)

func loadValue(stored any, depth int) (_ any, err error) {
	if depth > rabbit.MaxTableDepth {
		return nil, errors.New("the value is nested too deeply")
	}
	switch v := stored.(type) {
	case nil, bool:
		return v, nil
	case string:
		var text Text
		err := text.UnmarshalText([]byte(v))
		return string(text), err
	case []any:
		elements := make([]any, len(v))
		for i := 0; i < len(v) && err == nil; i++ {
			elements[i], err = loadValue(v[i], depth+1)
		}
		return elements, err
	case map[string]any:
		for kind, content := range v {
			if table, ok := content.(map[string]any); ok && kind == "table" && len(v) == 1 {
				return storedTable(table).load(depth + 1)
			}
			if text, ok := content.(string); ok && scalars[kind] != nil && len(v) == 1 {
				return scalars[kind](text)
			}
		}
	}
	return nil, errUntyped
}

var scalars = map[string]func(string) (any, error){
	"int8": integer[int8], "int16": integer[int16], "int32": integer[int32], "int64": integer[int64],
	"uint8": integer[uint8], "uint16": integer[uint16], "uint32": integer[uint32],
	"float32": func(text string) (any, error) {
		number, err := strconv.ParseFloat(text, 32)
		return float32(number), err
	},
	"float64": func(text string) (any, error) { return strconv.ParseFloat(text, 64) },
	"bytes": func(text string) (any, error) {
		var bytes Text
		err := bytes.UnmarshalText([]byte(text))
		return []byte(bytes), err
	},
	"timestamp": func(text string) (any, error) {
		seconds, err := strconv.ParseInt(text, 10, 64)
		return time.Unix(seconds, 0), err
	},
	"decimal": func(text string) (any, error) {
		var d amqp.Decimal
		value, scale, _ := strings.Cut(text, "e-")
		err := errors.Join(json.Unmarshal([]byte(value), &d.Value), json.Unmarshal([]byte(scale), &d.Scale))
		return d, err
	},
}

func integer[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32](text string) (any, error) {
	var number T
	err := json.Unmarshal([]byte(text), &number)
	return number, err
}
