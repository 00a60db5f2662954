package onnx

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/violin/violin/engine/onnx/internal/pb"
)

// WeightFiles returns the paths of the files beside an ONNX file that hold its weights.
func WeightFiles(path string) (files []string, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var model pb.Model
	if err := proto.Unmarshal(data, &model); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for pending := []*pb.Graph{model.GetGraph()}; len(pending) > 0; pending = pending[1:] {
		tensors := pending[0].GetInitializer()
		for _, node := range pending[0].GetNode() {
			for _, attribute := range node.GetAttribute() {
				if tensors = append(tensors, attribute.GetT()); attribute.GetG() != nil {
					pending = append(pending, attribute.GetG())
				}
			}
		}
		for _, t := range tensors {
			for _, entry := range t.GetExternalData() {
				if file := filepath.Join(filepath.Dir(path), entry.GetValue()); entry.GetKey() == "location" && !slices.Contains(files, file) {
					files = append(files, file)
				}
			}
		}
	}
	return files, nil
}
