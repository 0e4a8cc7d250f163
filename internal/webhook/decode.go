package webhook

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/go-faster/jx"
	gojson "github.com/goccy/go-json"
)

// maxFastJSON is the largest document for goccy/go-json. It is about ten times as fast as encoding/json, but works on
// a copy, which for large bodies would double the memory that they take.
const maxFastJSON = 1 << 20

var errNotJSON = errors.New("body is not valid JSON")

// CheckJSON reports why the body is not a JSON document of at most 10,000 levels. The error never quotes the body.
func (b Body) CheckJSON() error {
	document, err := b.JSON()
	if err != nil {
		return err
	}
	if !jx.Valid(document) { // it is six times as fast as encoding/json, and makes no copy
		return errNotJSON
	}
	return nil
}

// unmarshal leaves every refusal to encoding/json, so that no event is parked over a difference between the two.
func unmarshal[T any](document []byte) (T, error) {
	var fast T
	if len(document) <= maxFastJSON && gojson.Unmarshal(document, &fast) == nil {
		return fast, nil
	}
	var standard T
	err := json.Unmarshal(document, &standard)
	return standard, err
}

func decode[T any](msg *message.Message) (data T, err error) {
	document, err := AttemptOf(msg.Context()).BodyOf(msg).JSON()
	if err != nil {
		return data, err
	}
	if data, err = unmarshal[T](document); err != nil {
		return data, decodeError[T](err)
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

// decodeError says why a document does not decode. Decoders' own messages quote the body, which must not be logged.
func decodeError[T any](err error) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("%w, at byte %d", errNotJSON, syntax.Offset)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kind, _, _ := strings.Cut(mismatch.Value, " ")
		return fmt.Errorf("body has a JSON %s at %q, where the handler wants %v", kind, mismatch.Field, mismatch.Type)
	}
	return fmt.Errorf("body does not decode into %v", reflect.TypeFor[T]())
}
