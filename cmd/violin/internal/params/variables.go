package params

import (
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

const variablePrefix = "VIOLIN_"

// ActionVariable is the environment variable that holds the whole action.
const ActionVariable = variablePrefix + "ACTION"

// Variables returns, for each parameter, the environment variables that hold it. Shells take
// only ASCII names, so a name with other letters has a second variable that spells them out.
func (s *Set) Variables() [][]string {
	variables, taken := make([][]string, len(s.Names)), map[string]bool{strings.ToLower(ActionVariable): true}
	for i, name := range s.Names {
		variables[i] = []string{literalVariable(name)}
		taken[strings.ToLower(variables[i][0])] = true
	}
	for i, own := range variables {
		if spelled := spell(own[0]); spelled != own[0] {
			for taken[strings.ToLower(spelled)] {
				spelled += "_"
			}
			variables[i], taken[strings.ToLower(spelled)] = append(own, spelled), true
		}
	}
	return variables
}

func literalVariable(name string) string {
	return variablePrefix + strings.Map(func(c rune) rune {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c > 0xa0 {
			return c
		}
		return '_'
	}, name)
}

// greek is in Unicode's order, which has two sigmas.
var greek = strings.Fields("alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho sigma sigma tau upsilon phi chi psi omega")

// spell drops accents, names Greek letters, and gives any other character by its code.
func spell(variable string) string {
	var spelled strings.Builder
	for _, c := range norm.NFKD.String(variable) {
		switch lower := unicode.ToLower(c); {
		case c <= unicode.MaxASCII:
			spelled.WriteString(strings.TrimPrefix(literalVariable(string(c)), variablePrefix))
		case unicode.Is(unicode.Mn, c):
		case 'α' <= c && c <= 'ω':
			spelled.WriteString(greek[c-'α'])
		case 'α' <= lower && lower <= 'ω':
			name := greek[lower-'α']
			spelled.WriteString(strings.ToUpper(name[:1]) + name[1:])
		default:
			fmt.Fprintf(&spelled, "u%04X", c)
		}
	}
	return spelled.String()
}
