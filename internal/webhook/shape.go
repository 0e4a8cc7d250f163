package webhook

import (
	"io"
	"reflect"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"example.com/webhooks/internal/parse"
)

// shape is the keys that a type can read of a JSON object, each with the shape of its value. A nil shape may read
// anything.
//
// A payload has hundreds of fields and a handler reads a few, but encoding/json is as slow to skip a field as to read
// it. So the rest is cut out first. Whatever is in doubt stays, and the result is always that of the whole document.
type shape map[string]shape

// shapeLevels reaches into Stripe's data.object. It bounds the work for an SDK's types, which refer to one another.
const shapeLevels = 3

func shapeOf(t reflect.Type, levels int) shape {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	_, decodesItself := reflect.PointerTo(t).MethodByName("UnmarshalJSON")
	_, streamsItself := reflect.PointerTo(t).MethodByName("UnmarshalJSONFrom")
	if t.Kind() != reflect.Struct || decodesItself || streamsItself || levels == 0 {
		return nil
	}
	s := shape{}
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		value := shapeOf(field.Type, levels-1)
		if field.Anonymous && value == nil || !onlyPlainOptions(options) {
			return nil
		}
		s.add(field.Name, value) // the tag may be absent or invalid
		if !strings.EqualFold(name, field.Name) {
			s.add(name, value)
		}
		if field.Anonymous {
			for name, value := range value {
				s.add(name, value)
			}
		}
	}
	return s
}

func onlyPlainOptions(options string) bool {
	return !slices.ContainsFunc(parse.List(options), func(option string) bool {
		return option != "omitempty" && option != "omitzero" && option != "string"
	})
}

// add leaves it to the decoder to choose between two fields of one name.
func (s shape) add(name string, value shape) {
	name = strings.ToLower(strings.ToUpper(name))
	if _, taken := s[name]; taken {
		value = nil
	}
	s[name] = value
}

// cut returns the document without the fields that the shape cannot read. One that is not valid comes back whole.
func (s shape) cut(document []byte) []byte {
	if s == nil {
		return document
	}
	in, out := jx.DecodeBytes(document), new(jx.Encoder)
	if s.copy(out, in) != nil || in.Skip() != io.EOF { //nolint:errorlint // a wrapped EOF is a broken second value
		return document
	}
	return out.Bytes()
}

func (s shape) copy(out *jx.Encoder, in *jx.Decoder) error {
	if s == nil || in.Next() != jx.Object {
		raw, err := in.Raw()
		out.Raw(raw)
		return err
	}
	out.ObjStart()
	defer out.ObjEnd()
	return in.ObjBytes(func(in *jx.Decoder, key []byte) error {
		value, read := s.field(key)
		if !read {
			return in.Skip()
		}
		out.FieldStart(string(key))
		return value.copy(out, in)
	})
}

// field matches in any letter case, as encoding/json does.
func (s shape) field(key []byte) (value shape, read bool) {
	lower := make([]byte, 0, 64)
	for _, c := range key {
		if c >= utf8.RuneSelf {
			return nil, true
		}
		lower = append(lower, byte(unicode.ToLower(rune(c))))
	}
	value, read = s[string(lower)]
	return value, read
}
