// Package settings reads environment variables into tagged structs.
//
// A field takes caarlos0/env's tags env (with the option required), envDefault, envPrefix and envSeparator, and two
// more: doc is its sentence in the manual, and secret:"true" masks its value everywhere and lets <NAME>_FILE name a
// file that holds it. A value that is already in the struct is a default. A struct may have a method
// Problems() map[string]error, keyed by the names in its env tags.
package settings

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/caarlos0/env/v11"

	"example.com/webhooks/internal/parse"
)

// Prefix starts the name of every variable.
const Prefix = "WEBHOOKS_"

const fileSuffix = "_FILE"

// Load reads a T from the process's variables that start with WEBHOOKS_ and then prefix. The error is [Problems].
func Load[T any](prefix string) (T, error) {
	var target T
	loader := NewLoader(os.Environ())
	loader.Load(prefix, &target)
	return target, loader.Err()
}

// Loader reads many structs from one environment, and gathers their problems so that one run reports them all.
// The names that its methods take and return have no [Prefix].
type Loader struct {
	values    map[string]string
	variables []Variable
	problems  Problems
}

// NewLoader takes NAME=value entries, as from [os.Environ]. The case of names and spaces around values do not count.
func NewLoader(environ []string) *Loader {
	l := &Loader{values: map[string]string{}, problems: Problems{}}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		if name, ours := strings.CutPrefix(strings.ToUpper(name), Prefix); ours {
			l.values[name] = strings.TrimSpace(value)
		}
	}
	return l
}

// Load fills the struct that target points to, and the structs in it. An empty variable counts as unset.
func (l *Loader) Load(prefix string, target any) {
	value := reflect.ValueOf(target).Elem()
	for field, content := range value.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("env"), ",")
		switch {
		case !field.IsExported() || name == "-":
		case name != "":
			l.Report(prefix+name, l.loadField(prefix, name, field, content))
		case content.Kind() == reflect.Struct:
			l.Load(prefix+field.Tag.Get("envPrefix"), content.Addr().Interface())
		}
	}
	if checked, ok := target.(interface{ Problems() map[string]error }); ok {
		for name, err := range checked.Problems() {
			l.Report(prefix+name, err)
		}
	}
}

func (l *Loader) loadField(prefix, name string, field reflect.StructField, content reflect.Value) error {
	variable := Variable{Name: prefix + name, Doc: field.Tag.Get("doc"), Secret: field.Tag.Get("secret") == "true"}
	text, err := l.lookUp(variable)
	if err == nil {
		err = set(name, text, field, content)
	}
	variable.Set = text != ""
	variable.Value = format(content)
	if variable.Secret {
		remember(text)
		variable.Value = showSecret(name, text, field, content)
	}
	l.variables = append(l.variables, variable)
	return inPlainWords(err, variable, text)
}

func (l *Loader) lookUp(v Variable) (string, error) {
	text, path := l.values[v.Name], l.values[v.Name+fileSuffix]
	if !v.Secret || path == "" {
		return text, nil
	}
	if text != "" {
		return text, fmt.Errorf("is set, and so is %s: keep one", Prefix+v.Name+fileSuffix)
	}
	text, err := readText(path)
	if failure, ok := errors.AsType[*os.PathError](err); ok {
		err = failure.Err // people put the secret itself where its path belongs
	}
	if text = strings.TrimSpace(text); err == nil && text == "" {
		err = errors.New("it is empty")
	}
	if err != nil {
		return "", fmt.Errorf("the file that %s names cannot be used: %w", Prefix+v.Name+fileSuffix, err)
	}
	return text, nil
}

// set gives caarlos0/env one field at a time, because its errors name a Go field and not the variable. A value that
// does not parse leaves the default in place, so it causes no further problems.
func set(name, text string, field reflect.StructField, content reflect.Value) error {
	_, readsItself := reflect.TypeAssert[encoding.TextUnmarshaler](content.Addr())
	if kind := content.Kind(); !readsItself && (kind == reflect.Slice || kind == reflect.Map) {
		separator := cmp.Or(field.Tag.Get("envSeparator"), ",")
		text = strings.Join(parse.ListBy(text, separator), separator)
	}
	read := func(values map[string]string) error {
		holder := reflect.New(reflect.StructOf([]reflect.StructField{{Name: "Value", Type: field.Type, Tag: field.Tag}}))
		holder.Elem().Field(0).Set(content)
		err := env.ParseWithOptions(holder.Interface(), env.Options{Environment: values, FuncMap: parsers})
		if err == nil {
			content.Set(holder.Elem().Field(0))
		}
		return err
	}
	var err error
	if content.IsZero() {
		err = read(map[string]string{}) // the default, on which an [Address] builds
	}
	if text != "" {
		err = read(map[string]string{name: text})
	}
	return err
}

// Names returns the names in the environment, sorted, whether or not anything reads them.
func (l *Loader) Names() []string { return slices.Sorted(maps.Keys(l.values)) }

// Variables describes what has been loaded so far, in order.
func (l *Loader) Variables() []Variable { return l.variables }

// Report notes a problem with a variable, unless err is nil. The first one stands, since later ones follow from it.
func (l *Loader) Report(name string, err error) {
	if err != nil && l.problems[Prefix+name] == nil {
		l.problems[Prefix+name] = err
	}
}

// Err returns every problem so far as [Problems], or nil.
func (l *Loader) Err() error {
	if len(l.problems) == 0 {
		return nil
	}
	return l.problems
}
