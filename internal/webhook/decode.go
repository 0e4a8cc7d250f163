package webhook

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/go-faster/jx"
)

var errNotJSON = errors.New("body is not valid JSON")

// CheckJSON reports why the body is not a JSON document of at most 10,000 levels. The error never quotes the body.
func (b Body) CheckJSON() error {
	document, err := b.JSON()
	if err != nil {
		return err
	}
	if !jx.Valid(document) {
		return errNotJSON
	}
	return nil
}

func decode[T any](msg *message.Message, wanted shape) (data T, err error) {
	document, err := AttemptOf(msg.Context()).BodyOf(msg).JSON()
	if err != nil {
		return data, err
	}
	if err := json.Unmarshal(wanted.cut(document), &data); err != nil {
		return data, explain[T](err)
	}
	if value := reflect.ValueOf(&data).Elem(); value.Kind() == reflect.Pointer && value.IsNil() {
		return data, errors.New("body is null")
	}
	type validator interface{ Validate() error }
	for _, candidate := range []any{&data, data} { // T may itself be a pointer
		if v, ok := candidate.(validator); ok {
			if err := v.Validate(); err != nil {
				return data, fmt.Errorf("body is invalid: %w", err)
			}
			break
		}
	}
	return data, nil
}

// explain says why a document does not decode. Decoders' own messages quote the body, which must not be logged.
func explain[T any](err error) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("%w, at byte %d", errNotJSON, syntax.Offset)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kind, _, _ := strings.Cut(mismatch.Value, " ")
		return fmt.Errorf("body has a JSON %s at %q, where the handler wants %v", kind, mismatch.Field, mismatch.Type)
	}
	return fmt.Errorf("body does not decode into %v", reflect.TypeFor[T]())
}
