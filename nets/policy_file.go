package nets

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/violin/violin/internal/file/safetensors"
)

// policyVersion is the newest version of the policy's metadata that can be read. Version 2
// adds discrete actions, and is written only for those.
const policyVersion = 2

// Save replaces the file at path in one step. It is the model file of the net, whose
// metadata also holds action_low, action_high, sigma and, if any action is, discrete.
func (p Policy) Save(path string) error {
	if p.Class != nil {
		return fmt.Errorf("cannot write %s: a file holds only a policy that is a Net; for your own class, save the model that Policy.Engine gives", path)
	}
	if _, err := p.Mean(); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	file, err := Fitted{Net: p.Net, Values: p.Values}.encode()
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	file.Metadata["violin_policy"] = "1"
	if !p.space().Continuous() {
		file.Metadata["violin_policy"], file.Metadata["discrete"] = strconv.Itoa(policyVersion), strings.Trim(fmt.Sprint(p.Discrete), "[]")
	}
	for key, values := range map[string][]float64{"action_low": p.Low, "action_high": p.High, "sigma": {p.Sigma}} {
		file.Metadata[key] = strings.Trim(fmt.Sprint(values), "[]")
	}
	return file.Write(path)
}

// LoadPolicy reads a file that Policy.Save wrote.
func LoadPolicy(path string) (Policy, error) {
	file, err := safetensors.Read(path)
	if err != nil {
		return Policy{}, err
	}
	p, err := decodePolicy(file)
	if err != nil {
		return Policy{}, fmt.Errorf("%s: %w", path, err)
	}
	return p, nil
}

func decodePolicy(file safetensors.File) (Policy, error) {
	text, stated := file.Metadata["violin_policy"]
	if !stated {
		return Policy{}, errors.New("the file is not a policy: its metadata has no violin_policy")
	}
	if version, err := strconv.Atoi(text); err != nil || version > policyVersion {
		return Policy{}, fmt.Errorf("the policy has format version %q, and this release reads up to %d", text, policyVersion)
	}
	fitted, err := decodeFitted(file, ReadSettings{})
	if err != nil {
		return Policy{}, err
	}
	p := Policy{Net: fitted.Net, Values: fitted.Values}
	p.Net.Outputs = max(p.Net.Outputs, 1)
	var sigma []float64
	for key, values := range map[string]*[]float64{"action_low": &p.Low, "action_high": &p.High, "sigma": &sigma} {
		for word := range strings.FieldsSeq(file.Metadata[key]) {
			x, err := strconv.ParseFloat(word, 64)
			if err != nil {
				return Policy{}, fmt.Errorf("the metadata's %s holds %q, which is not a number", key, word)
			}
			*values = append(*values, x)
		}
	}
	for word := range strings.FieldsSeq(file.Metadata["discrete"]) {
		discrete, err := strconv.ParseBool(word)
		if err != nil {
			return Policy{}, fmt.Errorf("the metadata's discrete holds %q, which is neither true nor false", word)
		}
		p.Discrete = append(p.Discrete, discrete)
	}
	if len(sigma) != 1 {
		return Policy{}, fmt.Errorf("the metadata's sigma must be one number, not %q", file.Metadata["sigma"])
	}
	p.Sigma = sigma[0]
	_, err = p.Mean()
	return p, err
}
