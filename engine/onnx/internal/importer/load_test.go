package importer_test

import (
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/onnx"
	"github.com/violin/violin/engine/onnx/internal/pb"
	"github.com/violin/violin/internal/numeric/numtest"
	"github.com/violin/violin/internal/sys/raw"
)

// port takes a negative length to vary.
func port(name string, typ pb.Tensor_Type, lengths ...int64) *pb.ValueInfo {
	shape := new(pb.Shape)
	for _, length := range lengths {
		if shape.Dim = append(shape.Dim, &pb.Dimension{}); length >= 0 {
			shape.Dim[len(shape.Dim)-1].DimValue = &length
		}
	}
	return &pb.ValueInfo{Name: name, Type: &pb.Type{TensorType: &pb.TensorType{ElemType: typ, Shape: shape}}}
}

// node reads "output op input...".
func node(text string, attributes ...*pb.Attribute) *pb.Node {
	words := strings.Fields(text)
	return &pb.Node{Output: words[:1], OpType: words[1], Input: words[2:], Attribute: attributes}
}

func integer(name string, i int64) *pb.Attribute {
	return &pb.Attribute{Name: name, Type: pb.Attribute_INT, I: &i}
}

func wholes(name string, values ...int64) *pb.Tensor {
	return &pb.Tensor{Name: name, DataType: pb.Tensor_INT64, Dims: []int64{int64(len(values))}, Int64Data: values}
}

func reals(name string, values ...float32) *pb.Tensor {
	return &pb.Tensor{Name: name, DataType: pb.Tensor_FLOAT, Dims: []int64{int64(len(values))}, FloatData: values}
}

// model has the input x, a varying vector of floats, and the output y.
func model(stored []*pb.Tensor, nodes ...*pb.Node) *pb.Model {
	return &pb.Model{OpsetImport: []*pb.Opset{{Version: 26}}, Graph: &pb.Graph{
		Node: nodes, Initializer: stored, Input: []*pb.ValueInfo{port("x", pb.Tensor_FLOAT, -1)}, Output: []*pb.ValueInfo{{Name: "y"}},
	}}
}

func save(folder string, m *pb.Model) string {
	path := filepath.Join(folder, "model.onnx")
	check(os.WriteFile(path, must(proto.Marshal(m)), 0o600))
	return path
}

// run loads a file, and gives y for the same numbers in every input.
func run(path string, x ...float64) ([]float64, error) {
	m, err := onnx.Load(path)
	if err != nil {
		return nil, err
	}
	defer m.Close()
	array, inputs := must(engine.NewArray(nil, m.Dtype(), len(x))), engine.Tensors{}
	check(array.Fill(func(i int) float64 { return x[i] }))
	for _, in := range m.Inputs() {
		inputs[in.Name] = must(array.Read())
	}
	got, err := m.Run(inputs, "y")
	if err != nil {
		return nil, err
	}
	return floats(got["y"]), nil
}

func wantValues(t *testing.T, path string, x []float64, want ...float64) {
	t.Helper()
	if got, err := run(path, x...); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and error %v, want %v", got, err, want)
	}
}

func wantError(t *testing.T, path string, words ...string) {
	t.Helper()
	got, err := run(path, 1, 2, 3)
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v and error %v, want an error with %q", got, err, word)
		}
	}
}

func TestAllThatIsMissingIsNamed(t *testing.T) {
	mode := &pb.Attribute{Name: "mode", Type: pb.Attribute_STRING, S: []byte("mirror")}
	m := model(nil, node("a NonZero x"), node("b Relu x", integer("slope", 1)), node("c Pad x x", mode), node("y Cast x", integer("to", 10)), node("d Relu x"))
	m.Graph.Node[4].Domain = "com.example"
	wantError(t, save(t.TempDir(), m), "NonZero", `Relu's attribute "slope"`, "mirror", "FLOAT16", "com.example")
}

func TestWhatCannotBeRightIsRefused(t *testing.T) {
	toIntegers := node("i Cast x", integer("to", 7))
	training := &pb.Tensor{Name: "on", DataType: pb.Tensor_BOOL, Int32Data: []int32{1}}
	for word, m := range map[string]*pb.Model{
		"training mode":   model([]*pb.Tensor{reals("p", 0.5), training}, node("y Dropout x p on")),
		"cannot be exact": model([]*pb.Tensor{wholes("k", 1<<52)}, toIntegers, node("y Mul i k")),
		"index -2 is out": model([]*pb.Tensor{reals("w", 1, 2), wholes("k", -4)}, toIntegers, node("j Div k i"), node("y Gather w j")),
		"index -1 is out": model([]*pb.Tensor{wholes("k", 0, 1, 1), reals("w", 4, 5, 6)}, node("y ScatterElements x k w")),
		"has no 5":        model([]*pb.Tensor{wholes("a", 0), wholes("b", 5)}, node("y Slice x a b")),
		"be a constant":   model(nil, toIntegers, node("y Reshape x i")),
		"empty":           model([]*pb.Tensor{wholes("a", 1)}, node("y Slice x a a")),
		"no earlier node": model(nil, node("y Relu y")),
		"memory":          model([]*pb.Tensor{wholes("s", 1<<20, 1<<20)}, node("y ConstantOfShape s")),
		"damaged":         model([]*pb.Tensor{{Name: "w", DataType: pb.Tensor_FLOAT, Dims: []int64{1 << 30, 1 << 30}}}, node("y Add x w")),
	} {
		wantError(t, save(t.TempDir(), m), word)
	}
	endless := model(nil, node("y Again x"))
	endless.Functions = []*pb.Function{{Name: "Again", Input: []string{"x"}, Output: []string{"y"}, Node: endless.Graph.Node}}
	wantError(t, save(t.TempDir(), endless), "nest")
}

func TestPrecisionWidensRatherThanRounds(t *testing.T) {
	folder := t.TempDir()
	path := save(folder, model([]*pb.Tensor{wholes("k", 1<<24)}, node("i Cast x", integer("to", 7)), node("y Add i k")))
	wantValues(t, path, []float64{1}, 1<<24+1)
	wantValues(t, save(folder, model(nil, node("d Cast x", integer("to", 11)), node("y Reciprocal d"))), []float64{3}, 1.0/3)
	if m := must(onnx.Load(save(folder, model(nil, node("y Relu x"))))); m.Dtype() != tensor.Float32 {
		t.Errorf("a model of floats is %v", m.Dtype())
	}
}

func TestVaryingAxesJoinOrAreFixed(t *testing.T) {
	m := model([]*pb.Tensor{wholes("a", 0), wholes("b", math.MaxInt64), wholes("two", 2)}, node("y Add x z"))
	m.Graph.Input = append(m.Graph.Input, port("z", pb.Tensor_FLOAT, -1))
	wantValues(t, save(t.TempDir(), m), []float64{1, 2}, 2, 4)

	m.Graph.Node = []*pb.Node{node("y Slice x a b a two")}
	path := save(t.TempDir(), m)
	wantError(t, path, "varies")
	fixed, _, err := onnx.LoadWith(path, onnx.Settings{Lengths: map[string]int{"x[0]": 5}})
	if err != nil || fixed.Outputs()[0].Shape[0] != 3 {
		t.Errorf("with a fixed length the outputs are %v, and the error is %v", fixed.Outputs(), err)
	}
}

func TestCumProd(t *testing.T) {
	m := model([]*pb.Tensor{wholes("a", 0)}, node("y CumProd x a", integer("reverse", 1), integer("exclusive", 1)))
	wantValues(t, save(t.TempDir(), m), []float64{2, 3, 0.5, 5}, 7.5, 2.5, 5, 1)
}

func TestWeightsStayWithinTheFolder(t *testing.T) {
	outside, folder := filepath.Join(t.TempDir(), "w.bin"), t.TempDir()
	data := raw.Bytes([]float32{9, 1, 2, 3})
	check(os.WriteFile(outside, data, 0o600))
	check(os.WriteFile(filepath.Join(folder, "w.bin"), data, 0o600))
	check(os.Symlink(outside, filepath.Join(folder, "link.bin")))
	check(os.Symlink(filepath.Dir(outside), filepath.Join(folder, "linked")))
	at := func(location, offset string) string {
		w := &pb.Tensor{Name: "w", DataType: pb.Tensor_FLOAT, Dims: []int64{3}, DataLocation: pb.Tensor_EXTERNAL}
		w.ExternalData = []*pb.Entry{{Key: "location", Value: location}, {Key: "offset", Value: offset}}
		return save(folder, model([]*pb.Tensor{w}, node("y ReduceSum w")))
	}
	wantValues(t, at("w.bin", "4"), []float64{0}, 6)
	for _, location := range []string{outside, must(filepath.Rel(folder, outside)), "link.bin", "linked/w.bin", "absent.bin"} {
		wantError(t, at(location, "4"), "within the model's folder")
	}
	for _, offset := range []string{"8", "-4", "9223372036854775807"} {
		wantError(t, at("w.bin", offset), "damaged")
	}
}

func sample() []byte {
	stored := []*pb.Tensor{reals("w", 1, 2, 3), wholes("s", -1, 1), wholes("a", 1), wholes("b", math.MaxInt64), wholes("p", 1, 0, 0, 2)}
	return must(proto.Marshal(model(stored, node("c Reshape x s"), node("d Mul c w"), node("e Slice d a b"), node("f Pad e p"),
		node("g Shape f"), node("h Expand f g"), node("i Concat h f", integer("axis", 1)), node("y Softmax i"))))
}

func TestDamagedFilesAreRefused(t *testing.T) {
	whole, path := sample(), filepath.Join(t.TempDir(), "model.onnx")
	for length := range whole {
		check(os.WriteFile(path, whole[:length], 0o600))
		wantError(t, path, "damaged")
	}
	random, refused := rand.New(rand.NewPCG(1, 2)), 0
	for range 1000 {
		changed := slices.Clone(whole)
		changed[random.IntN(len(changed))] ^= 1 << random.IntN(8)
		check(os.WriteFile(path, changed, 0o600))
		if _, err := run(path, 1, 2, 3); err != nil {
			refused++
		}
	}
	if refused < 500 || refused == 1000 {
		t.Errorf("%d of 1000 files with a flipped bit were refused; only weights and labels may change freely", refused)
	}
}

// VIOLIN_ONNX_FOLDER may hold further seeds.
func FuzzLoad(f *testing.F) {
	f.Add(sample())
	for _, path := range must(filepath.Glob(filepath.Join(os.Getenv("VIOLIN_ONNX_FOLDER"), "*.onnx"))) {
		f.Add(must(os.ReadFile(path)))
	}
	path := filepath.Join(f.TempDir(), "model.onnx")
	f.Fuzz(func(t *testing.T, data []byte) {
		check(os.WriteFile(path, data, 0o600))
		if m, err := onnx.Load(path); (m == nil) == (err == nil) {
			t.Errorf("got a model %v and an error %v", m, err)
		}
	})
}

func TestResizeByAWholeFactor(t *testing.T) {
	for mode, want := range map[string][]float64{"nearest": {0, 0, 4, 4, 0, 0, 4, 4}, "linear": {0, 1, 3, 4, 0, 1, 3, 4}} {
		resize := node("y Resize image region scales", &pb.Attribute{Name: "mode", Type: pb.Attribute_STRING, S: []byte(mode)})
		resize.Input[1] = ""
		m := model([]*pb.Tensor{wholes("shape", 1, 1, 1, 2), reals("scales", 1, 1, 2, 2)}, node("image Reshape x shape"), resize)
		m.Graph.Input[0] = port("x", pb.Tensor_FLOAT, 2)
		got, err := run(save(t.TempDir(), m), 0, 4)
		if err != nil || !slices.EqualFunc(got, want, func(x, y float64) bool { return !numtest.Far(x, y, 1e-6) }) {
			t.Errorf("%s gives %v and error %v, want %v", mode, got, err, want)
		}
	}
}
