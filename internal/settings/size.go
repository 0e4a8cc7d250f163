package settings

import (
	"fmt"
	"strconv"
	"strings"
)

// Size is a number of bytes.
type Size int

var sizeUnits = map[string]float64{
	"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9,
	"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30,
}

// UnmarshalText reads a size such as 1048576, 512KiB or 25MB.
func (s *Size) UnmarshalText(text []byte) error {
	lower := strings.ToLower(strings.TrimSpace(string(text)))
	number := strings.TrimRight(lower, "kmgib")
	count, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	bytes := count * sizeUnits[lower[len(number):]]
	if err != nil || !(bytes >= 1 && bytes <= 1<<40) {
		return fmt.Errorf("%q is not a size such as 512KiB or 25MB", text)
	}
	*s = Size(bytes)
	return nil
}

func (s Size) String() string {
	for _, unit := range []string{"GiB", "MiB", "KiB"} {
		if each := Size(sizeUnits[strings.ToLower(unit)]); s >= each && s%each == 0 {
			return strconv.Itoa(int(s/each)) + unit
		}
	}
	return strconv.Itoa(int(s)) + "B"
}
