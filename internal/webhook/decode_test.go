package webhook

import (
	"encoding/json"
	"fmt"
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

func requireStandard(t require.TestingT, document []byte) {
	var want awkward
	wantErr := json.Unmarshal(document, &want)
	got, gotErr := unmarshal[awkward](document)
	require.Equal(t, fmt.Sprint(wantErr), fmt.Sprint(gotErr), "%s", document)
	require.Equal(t, want, got, "%s", document)
}

func TestNoIntegerOverflowsUnseen(t *testing.T) {
	t.Parallel()
	for _, number := range []string{"9223372036854775808", "-9223372036854775809", "28446744073709551616"} {
		_, err := unmarshal[int64]([]byte(number))
		assert.Error(t, err, number)
	}
	_, err := unmarshal[uint64]([]byte("28446744073709551616"))
	require.Error(t, err)
	_, err = unmarshal[map[int8]int32]([]byte(`{"128":1}`))
	require.Error(t, err)
	_, err = unmarshal[map[int8]int32]([]byte(`{"1":2147483648}`))
	require.Error(t, err)
}

func TestADecodedValueOutlivesTheNextDocument(t *testing.T) {
	t.Parallel()
	first, err := unmarshal[awkward]([]byte(`{"any":"first","raw":[1],"n":1,"map":{"first":{}}}`))
	require.NoError(t, err)
	requireStandard(t, []byte(`{"any":"other","raw":[2],"n":2,"map":{"other":{}}}`))
	assert.Equal(t, awkward{Any: "first", Raw: []byte("[1]"), Number: "1", ByKey: map[string]leaf{"first": {}}}, first)
}

func TestADocumentDecodesAsInEncodingJSON(t *testing.T) {
	t.Parallel()
	keys := rapid.SampledFrom(strings.Fields(`a A x X y k \u212a \u017f s p named list LIST grid map any raw n q time own
		next é É \u00e9 - Skipped other \u0078 Text Shadowed \" \ud800`))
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
	rapid.Check(t, func(t *rapid.T) { requireStandard(t, []byte(value(t, 0))) })
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{
		"", "{} x", "{} [", `{"a":{"x":1,},"z":1}`, `{"z":"\x"}`, "{\"z\t\":1}", `{"z" 1}`, `[{"p":{"x":1}},]`, `{,}`,
		`{}{"p":`, `{"z":1} "`, `{"z":1} -`, `{"z":1}}`, `{"z":`, `{"z":1`, `{"z`,
		`{"list":[{"x":1}],"grid":[[{"y":2}]],"own": { "z":1 },"next":{"next":{"q":"1"}},"\u0041":{"y":1}}`,
		strings.Repeat("[", 10_001) + strings.Repeat("]", 10_001),
		`{"z":"` + strings.Repeat("x", maxFastJSON) + `","p":{"x":1}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, document []byte) { requireStandard(t, document) })
}
