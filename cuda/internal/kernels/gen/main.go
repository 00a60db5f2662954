// Command gen prints the C header that mirrors package kernels.
package main

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/violin/violin/cuda/internal/kernels"
	"github.com/violin/violin/internal/compiler/ir"
)

func main() { fmt.Print(header()) }

func header() string {
	var h strings.Builder
	h.WriteString("// Code generated from package kernels by \"make cuda-generate\". DO NOT EDIT.\n#pragma once\n\n")
	h.WriteString("typedef char* Address;\ntypedef long long Int;\n\nenum {\n")
	for _, op := range ir.PointwiseOps() {
		fmt.Fprintf(&h, "  op_%v = %d,\n", op, op)
	}
	for _, c := range []struct {
		name  string
		value int
	}{
		{"Warp", kernels.Warp}, {"SlotBytes", kernels.SlotBytes}, {"FusedWarps", kernels.FusedWarps},
		{"BlockSize", kernels.BlockSize}, {"MaxThreads", kernels.MaxThreads}, {"Previous", kernels.Previous},
		{"Accumulate", kernels.Accumulate}, {"LoadImmediate", kernels.LoadImmediate}, {"LoadEach", kernels.LoadEach},
		{"LoadRow", kernels.LoadRow}, {"LoadCol", kernels.LoadCol}, {"LoadOnce", kernels.LoadOnce},
		{"StoreEach", kernels.StoreEach}, {"StoreRow", kernels.StoreRow}, {"StoreCol", kernels.StoreCol}, {"StoreOnce", kernels.StoreOnce},
		{"EndStore", kernels.EndStore}, {"EndAdd", kernels.EndAdd}, {"EndFormula", kernels.EndFormula},
		{"WritesResult", kernels.WritesResult}, {"WritesImage", kernels.WritesImage}, {"WritesFilter", kernels.WritesFilter}, {"WideScatter", kernels.WideScatter},
		{"TilePadding", kernels.TilePadding}, {"TensorEdge", kernels.TensorEdge}, {"TensorDepth", kernels.TensorDepth}, {"TensorStages", kernels.TensorStages},
	} {
		fmt.Fprintf(&h, "  %s = %d,\n", c.name, c.value)
	}
	h.WriteString("};\n")
	for _, t := range []reflect.Type{
		reflect.TypeFor[kernels.Instr](), reflect.TypeFor[kernels.FusedArgs](),
		reflect.TypeFor[kernels.Axes](), reflect.TypeFor[kernels.Partials](), reflect.TypeFor[kernels.CombineArgs](),
		reflect.TypeFor[kernels.Move](), reflect.TypeFor[kernels.CopyArgs](), reflect.TypeFor[kernels.ThresholdArgs](),
		reflect.TypeFor[kernels.Block](), reflect.TypeFor[kernels.Term](), reflect.TypeFor[kernels.Ending](), reflect.TypeFor[kernels.ProductArgs](),
		reflect.TypeFor[kernels.BadIndex](), reflect.TypeFor[kernels.IndexArgs](), reflect.TypeFor[kernels.RandomArgs](),
		reflect.TypeFor[kernels.Window](), reflect.TypeFor[kernels.ArgMaxArgs](),
		reflect.TypeFor[kernels.Divisor](), reflect.TypeFor[kernels.Grid](), reflect.TypeFor[kernels.ConvArgs](),
	} {
		writeStruct(&h, t)
	}
	return h.String()
}

var typeNames = map[string]string{
	"int": "Int", "uint8": "unsigned char", "uint16": "unsigned short", "uint64": "unsigned long long", "float64": "double",
}

func writeStruct(h *strings.Builder, t reflect.Type) {
	fmt.Fprintf(h, "\nstruct %s {\n", t.Name())
	for field := range t.Fields() {
		element, length := field.Type, ""
		if element.Kind() == reflect.Array {
			element, length = element.Elem(), fmt.Sprintf("[%d]", element.Len())
		}
		name, renamed := typeNames[element.Name()]
		if !renamed {
			name = element.Name()
		}
		fmt.Fprintf(h, "  %s %s%s%s;\n", name, strings.ToLower(field.Name[:1]), field.Name[1:], length)
	}
	fmt.Fprintf(h, "};\nstatic_assert(sizeof(%s) == %d, \"differs from Go's\");\n", t.Name(), t.Size())
}
