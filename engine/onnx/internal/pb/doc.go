// Package pb holds the messages of an ONNX file. make onnx-generate writes them from onnx.proto.
package pb
