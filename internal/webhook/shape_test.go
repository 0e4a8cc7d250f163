package webhook

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

type (
	// awkward has each way in which encoding/json finds a field.
	awkward struct {
		promoted
		*Shadowed
		Named   `json:"named"`
		A       struct{ X, K int } `json:"a,omitzero"`
		UpperA  struct{ Y int }    `json:"A"`
		List    []*leaf            `json:"list"`
		Grid    [2][]leaf          `json:"grid"`
		ByKey   map[string]leaf    `json:"map"`
		Any     any                `json:"any"`
		Raw     json.RawMessage    `json:"raw"`
		Number  json.Number        `json:"n"`
		Quoted  int                `json:"q,string"`
		Time    time.Time          `json:"time"`
		Own     verbatim           `json:"own"`
		Wrapped struct{ verbatim } `json:"wrapped"`
		Next    *awkward           `json:"next"`
		Accent  leaf               `json:"é"`
		Kelvin  leaf               `json:"\u212a"`
		Skipped leaf               `json:"-"`
	}
	promoted struct{ P leaf }
	Shadowed struct {
		List leaf `json:"s"`
	}
	Named    struct{ X int }
	leaf     struct{ X, Y *int }
	verbatim struct{ Text string }
)

func (v *verbatim) UnmarshalJSON(text []byte) error {
	v.Text = string(text)
	return nil
}

var awkwardShape = shapeOf(reflect.TypeFor[awkward](), shapeLevels)

func requireSameAsWhole(t require.TestingT, document []byte) {
	var want, got awkward
	wantErr, gotErr := json.Unmarshal(document, &want), json.Unmarshal(awkwardShape.cut(document), &got)
	require.Equal(t, fmt.Sprint(wantErr), fmt.Sprint(gotErr), "%s", document)
	require.Equal(t, want, got, "%s", document)
}

func TestCutKeepsOnlyWhatTheTypeReads(t *testing.T) {
	t.Parallel()
	document := `{ "NAMED": {"x": 1, "z": 2}, "other": {"x": 1}, "raw": {"z": 3}, "p": {"y": 4, "z": 5} }`
	assert.JSONEq(t, `{"NAMED":{"x":1},"raw":{"z":3},"p":{"y":4}}`, string(awkwardShape.cut([]byte(document))))
}

func TestACutDocumentDecodesAsTheWholeOneDoes(t *testing.T) {
	t.Parallel()
	keys := rapid.SampledFrom(strings.Fields(`a A x X y k \u212a \u017f s p named list LIST grid map any raw n q time own
		wrapped next é É \u00e9 - Skipped other \u0078 Text Shadowed \" \ud800`))
	scalars := rapid.SampledFrom(strings.Fields(`1 -2 1.5 1e400 null true "7" "text" "2026-01-02T03:04:05Z"`))
	var value func(t *rapid.T, depth int) string
	value = func(t *rapid.T, depth int) string {
		kind := rapid.IntRange(0, 3).Draw(t, "kind")
		if depth == 4 || depth > 0 && kind == 3 {
			return scalars.Draw(t, "scalar")
		}
		items := make([]string, rapid.IntRange(0, 6-depth).Draw(t, "length"))
		for i := range items {
			if items[i] = value(t, depth+1); kind != 2 {
				items[i] = `"` + keys.Draw(t, "key") + `" : ` + items[i]
			}
		}
		if kind == 2 {
			return "[ " + strings.Join(items, ", ") + " ]"
		}
		return "{\n" + strings.Join(items, ",\n") + "}"
	}
	rapid.Check(t, func(t *rapid.T) { requireSameAsWhole(t, []byte(value(t, 0))) })
}

func FuzzCut(f *testing.F) {
	for _, seed := range []string{
		"", "{} x", "{} [", `{"a":{"x":1,},"z":1}`, `{"z":"\x"}`, "{\"z\t\":1}", `{"z" 1}`, `[{"p":{"x":1}},]`, `{,}`,
		`{}{"p":`, `{"z":1} "`, `{"z":1} -`, `{"z":1}}`, `{"z":`, `{"z":1`, `{"z`,
		`{"list":[{"x":1}],"grid":[[{"y":2}]],"own": { "z":1 },"next":{"next":{"q":"1"}},"\u0041":{"y":1}}`,
		strings.Repeat("[", 10_001) + strings.Repeat("]", 10_001),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, document []byte) { requireSameAsWhole(t, document) })
}
