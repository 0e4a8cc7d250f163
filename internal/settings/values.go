package settings

import (
	"encoding"
	"fmt"
	"net"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/caarlos0/env/v11"

	"example.com/webhooks/internal/parse"
)

// Variable describes one setting.
type Variable struct {
	Name   string // without [Prefix]
	Value  string // as in effect, and masked if secret
	Set    bool   // the value came from the environment
	Secret bool
	Doc    string
}

// Describe returns the variables of the struct that target points to, with their defaults as values.
func Describe(target any) []Variable {
	loader := NewLoader(nil)
	loader.Load("", target)
	return loader.variables
}

// parsers take values as people type them, where those of caarlos0/env are stricter or say less.
var parsers = map[reflect.Type]env.ParserFunc{
	reflect.TypeFor[time.Duration](): func(text string) (any, error) { return parse.Duration(text) },
	reflect.TypeFor[bool]():          parseBool,
}

func parseBool(text string) (any, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return nil, fmt.Errorf("%q is neither true nor false", text)
}

// Address is where a server listens: host:port, or :port for every interface.
type Address string

// UnmarshalText also reads a port alone, which keeps the default's host. So moving a loopback address to another port
// does not open it to the network.
func (a *Address) UnmarshalText(text []byte) error {
	host, port, err := net.SplitHostPort(string(text))
	if err != nil {
		host, _, _ = net.SplitHostPort(string(*a))
		port = string(text)
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return fmt.Errorf("is %q, and must be a port, or an address such as 127.0.0.1:9090 or :9090", text)
	}
	*a = Address(net.JoinHostPort(host, port))
	return nil
}

// format writes a value as it would be typed.
func format(content reflect.Value) string {
	if content.Kind() == reflect.Pointer {
		if content.IsNil() {
			return ""
		}
		content = content.Elem()
	}
	switch value := content.Addr().Interface().(type) {
	case *time.Duration:
		return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(value.String())
	case fmt.Stringer:
		return value.String()
	case encoding.TextMarshaler:
		text, _ := value.MarshalText() // a value that cannot be written is shown as empty
		return string(text)
	}
	if content.Kind() != reflect.Slice {
		return fmt.Sprint(content.Interface())
	}
	items := make([]string, content.Len())
	for i := range items {
		items[i] = format(content.Index(i))
	}
	return strings.Join(items, ",")
}

// showSecret returns what may be shown of a secret: of a URL its scheme and host, of anything else only that it is set.
func showSecret(name, text string, field reflect.StructField, content reflect.Value) string {
	switch {
	case text == "" && content.IsZero():
		return ""
	case text == "" && field.Tag.Get("envDefault") != "":
		return field.Tag.Get("envDefault") // it is in the source
	case text == "" || !strings.HasSuffix(name, "URL"):
		return Masked
	}
	entries := parse.List(text)
	for i, entry := range entries {
		address, err := url.Parse(entry)
		// An @ after the host may end a password that was not encoded, whose start has been taken for the host.
		if err != nil || address.Host == "" || strings.Contains(address.RequestURI()+address.Fragment, "@") {
			return Masked
		}
		entries[i] = address.Scheme + "://"
		if address.User != nil {
			entries[i] += Masked + "@"
		}
		entries[i] += address.Host
		if address.RequestURI() != "/" {
			entries[i] += "/" + Masked
		}
	}
	return strings.Join(entries, ",")
}
