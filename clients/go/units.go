package sandboxd

import (
	"math/big"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
)

// A quantity is read as the daemon and sandboxctl read it.
type quantity struct {
	name, examples string
	units          map[string]int64
	bare           int64
	hasSums        bool
}

var sizes = quantity{name: "size", examples: "512M or 1.5GiB", bare: 1, units: map[string]int64{
	"b byte bytes": 1,
	"k kb ki kib":  1 << 10,
	"m mb mi mib":  1 << 20,
	"g gb gi gib":  1 << 30,
	"t tb ti tib":  1 << 40,
	"p pb pi pib":  1 << 50,
}}

var durations = quantity{name: "duration", examples: "90s or 1h30m", bare: 1e9, hasSums: true, units: map[string]int64{
	"ns":                        1,
	"us":                        1e3,
	"ms":                        1e6,
	"s sec secs second seconds": 1e9,
	"m min mins minute minutes": 60e9,
	"h hr hrs hour hours":       3600e9,
	"d day days":                86400e9,
}}

var termForm = regexp.MustCompile(`^(\d+(?:\.\d*)?|\.\d+)[[:space:]]*([A-Za-z]*)[[:space:]]*`)

// ParseSize returns the bytes of a text such as "512M", "512MiB" or "1.5g". Every unit is binary.
func ParseSize(text string) (uint64, error) {
	bytes, err := sizes.parse(text)
	return uint64(bytes), err
}

// ParseDuration reads a text such as "90s", "1.5h" or "1h30m". Unlike time.ParseDuration, it also
// takes days, any letter case, and a bare number of seconds.
func ParseDuration(text string) (time.Duration, error) {
	nanoseconds, err := durations.parse(text)
	return time.Duration(nanoseconds), err
}

func (q quantity) parse(text string) (int64, error) {
	refuse := func(why string) (int64, error) {
		return 0, errorf(codes.InvalidArgument, "%q is %s; write a %s such as %s", text, why, q.name, q.examples)
	}
	rest := strings.TrimLeft(text, " \t\n\v\f\r")
	if strings.HasPrefix(rest, "-") {
		return refuse("negative")
	}
	total := new(big.Int)
	for first := true; first || rest != ""; first = false {
		term := termForm.FindStringSubmatch(rest)
		if term == nil || (!first && !q.hasSums) {
			return refuse("no " + q.name)
		}
		rest = rest[len(term[0]):]
		worth := q.worthOf(strings.ToLower(term[2]))
		if first && rest == "" && term[2] == "" {
			worth = q.bare
		}
		number, ok := new(big.Rat).SetString(term[1])
		if worth == 0 || !ok {
			return refuse("no " + q.name)
		}
		// Rounded up, so that a little never becomes zero, which often means no limit.
		negative := new(big.Int).Mul(number.Num(), big.NewInt(-worth))
		total.Sub(total, negative.Div(negative, number.Denom()))
	}
	if !total.IsInt64() {
		return refuse("too large")
	}
	return total.Int64(), nil
}

// worthOf returns zero for what is no unit.
func (q quantity) worthOf(unit string) int64 {
	for names, worth := range q.units {
		if slices.Contains(strings.Fields(names), unit) {
			return worth
		}
	}
	return 0
}
