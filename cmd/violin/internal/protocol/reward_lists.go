package protocol

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"

	"github.com/violin/violin/violin"
)

var (
	// wrapper is what NumPy puts round each number of a list that Python prints.
	wrapper = regexp.MustCompile(`(?:np|numpy)\.float\d+\(([^()]*)\)`)
	// noNumber holds the words that Python prints where JSON has null.
	noNumber = regexp.MustCompile(`(?i)[+-]?\b(?:nan|inf|infinity|none)\b`)
	// several is a list of more than one number, between commas or, as NumPy prints it, spaces.
	several = regexp.MustCompile(`^\[\s*[^\s,\[\]]+(?:\s*,\s*|\s+)[^\s,\[\]][^\[\]]*\]$`)
)

// Lists is the part of a reply's JSON object beside the reward. A null in a list marks a failure.
type Lists struct {
	Residuals    []*float64 `json:"residuals"`
	Inequalities []*float64 `json:"inequalities"`
	Equalities   []*float64 `json:"equalities"`
}

// Reply returns the whole reply. It has failed if there are neither residuals nor a reward.
func (l Lists) Reply(reward *float64) (violin.Reply, error) {
	if reward != nil && len(l.Residuals) > 0 {
		return violin.Reply{}, errors.New("a reply has a reward or residuals, not both")
	}
	values := func(list ...*float64) (values []float64) {
		for _, x := range list {
			if values = append(values, math.NaN()); x != nil {
				values[len(values)-1] = *x
			}
		}
		return values
	}
	return violin.Reply{Reward: values(reward)[0], Residuals: values(l.Residuals...), Inequalities: values(l.Inequalities...), Equalities: values(l.Equalities...)}, nil
}

// ParseWhole reads a reward, a list of residuals, or an object that may also have constraints.
func ParseWhole(line string) (reply violin.Reply, err error) {
	text := line
	if strings.HasPrefix(line, "{") || strings.HasPrefix(line, "[") {
		text = wrapper.ReplaceAllString(line, "$1")
	}
	switch {
	case strings.HasPrefix(text, "{"):
		if reply, err = parseObject(text); err != nil {
			return reply, fmt.Errorf("printed %.60q, which is not an object of reward or residuals, inequalities and equalities: %w", line, err)
		}
	case several.MatchString(text):
		for _, cell := range strings.FieldsFunc(text[1:len(text)-1], func(r rune) bool { return r == ',' || r == ' ' || r == '\t' }) {
			x, err := ParseReply(cell)
			if err != nil {
				return reply, fmt.Errorf("printed %.60q, a list in which %.20q is not a number", line, cell)
			}
			reply.Residuals = append(reply.Residuals, x)
		}
	default:
		reply.Reward, err = ParseReply(line)
	}
	return reply, err
}

func parseObject(text string) (violin.Reply, error) {
	data := []byte(noNumber.ReplaceAllString(strings.ReplaceAll(text, "'", `"`), "null"))
	var object struct {
		Reward json.RawMessage `json:"reward"`
		Lists
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields() // a misspelt constraint must not be dropped
	var reward *float64
	switch err := decoder.Decode(&object); {
	case err != nil:
		return violin.Reply{}, err
	case decoder.More():
		return violin.Reply{}, errors.New("more follows it")
	case object.Reward == nil && len(object.Residuals) == 0:
		return violin.Reply{}, errors.New("it has neither a reward nor residuals")
	case object.Reward != nil && json.Unmarshal(object.Reward, &reward) != nil:
		return violin.Reply{}, errors.New("its reward is not a number")
	}
	return object.Reply(reward)
}
