package settings

import (
	"encoding"
	"fmt"
	"net"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/caarlos0/env/v11"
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

// Forms returns the names by which the variable can be set.
func (v Variable) Forms() []string {
	if v.Secret {
		return []string{v.Name, v.Name + fileSuffix}
	}
	return []string{v.Name}
}

// parsers take values as people type them, where those of caarlos0/env are stricter or say less.
var parsers = map[reflect.Type]env.ParserFunc{
	reflect.TypeFor[time.Duration](): parseDuration,
	reflect.TypeFor[bool]():          parseBool,
	reflect.TypeFor[[]string]():      func(text string) (any, error) { return splitList(text), nil },
}

func parseDuration(text string) (any, error) {
	duration, err := time.ParseDuration(strings.ToLower(strings.Join(strings.Fields(text), "")))
	if err != nil {
		return nil, fmt.Errorf("%q is not a duration such as 500ms, 30s, 5m or 48h", text)
	}
	return duration, nil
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

// IsAddress reports whether text is an address to listen on: host:port, or :port.
func IsAddress(text string) bool {
	_, port, splitErr := net.SplitHostPort(text)
	_, portErr := strconv.ParseUint(port, 10, 16)
	return splitErr == nil && portErr == nil
}

// splitList splits at commas and line breaks, as a _FILE often has one entry to a line.
func splitList(text string) []string {
	var items []string
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == '\n' }) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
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
