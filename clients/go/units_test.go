package sandboxd

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestSizesAndDurationsMeanWhatTheyDoToTheDaemon(t *testing.T) {
	table, err := os.ReadFile("../../base/unit_spellings.txt")
	check(t, err)
	cases := regexp.MustCompile(`(?m)^(size|duration)\|(.*)\|(.*)$`).FindAllStringSubmatch(string(table), -1)
	if len(cases) == 0 {
		t.Fatal("the table has no cases")
	}
	for _, line := range cases {
		kind, text, result := line[1], line[2], line[3]
		count, err := ParseSize(text)
		if kind == "duration" {
			duration, fault := ParseDuration(text)
			count, err = uint64(duration), fault
		}
		if err == nil && fmt.Sprint(count) != result || err != nil && !strings.Contains(err.Error(), " is "+result+";") {
			t.Errorf("the %s %q gives %d and %v, not %s", kind, text, count, err, result)
		}
	}
}
