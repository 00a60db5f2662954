package x86

import (
	"encoding/hex"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// sample is one instruction, as Go's assembler spells it and as ours encodes it.
type sample struct {
	text string
	code []byte
}

func encoded(evex bool, write func(*Assembler), format string, args ...string) sample {
	a := Assembler{EVEX: evex}
	write(&a)
	return sample{format + " " + strings.Join(args, ", "), a.text}
}

var names = map[Reg]string{AX: "AX", CX: "CX", DX: "DX", BX: "BX", SI: "SI", DI: "DI", R8: "R8", R12: "R12", R13: "R13", R15: "R15"}

// places covers the bases with special codes, and the edges of each length of offset.
func places() map[string]Operand {
	all := map[string]Operand{}
	for _, offset := range []int{0, 4, 64, 127, 128, -128, 508, 512, 1016, 8128, 8192, -8192, -8256, 1 << 30} {
		for _, base := range []Reg{AX, SI, R8, R12, R13} {
			all[fmt.Sprintf("%d(%s)", offset, names[base])] = base.At(offset)
			for _, index := range []Reg{DX, R12} {
				all[fmt.Sprintf("%d(%s)(%s*1)", offset, names[base], names[index])] = base.Indexed(index).Plus(offset)
			}
		}
	}
	return all
}

func integerSamples() (samples []sample) {
	for text, place := range places() {
		for _, r := range []Reg{CX, R15} {
			samples = append(samples,
				encoded(false, func(a *Assembler) { a.Move(r.Direct(), place) }, "MOVQ", text, names[r]),
				encoded(false, func(a *Assembler) { a.Move(place, r.Direct()) }, "MOVQ", names[r], text),
				encoded(false, func(a *Assembler) { a.Add(r.Direct(), place) }, "ADDQ", text, names[r]))
		}
		samples = append(samples,
			encoded(false, func(a *Assembler) { a.Set(place, -5) }, "MOVQ", "$-5", text),
			encoded(false, func(a *Assembler) { a.Advance(place, 128) }, "ADDQ", "$128", text),
			encoded(false, func(a *Assembler) { a.Compare(place, -128) }, "CMPQ", text, "$-128"),
			encoded(false, func(a *Assembler) { a.Prefetch(ToReadLater, place) }, "PREFETCHT1", text))
	}
	return samples
}

// vectorSamples spells an op for both types. In operands, in Go's order, t, x and y stand
// for those of Instr, m for Y in memory alone, i for the number and k for a mask.
func vectorSamples(op Op, evex bool, single, double, operands string) (samples []sample) {
	letter, bytes, registers := "Y", 32, [][3]Vec{{0, 1, 2}, {9, 7, 15}, {3, 14, 8}}
	if evex {
		letter, bytes, registers = "Z", 64, append(registers, [3]Vec{31, 16, 23}, [3]Vec{17, 29, 24})
	}
	for size, name := range map[int]string{4: single, 8: double} {
		for _, r := range registers {
			sources := places()
			if strings.Contains(operands, "y") {
				sources[fmt.Sprint(letter, r[2])] = r[2].Direct()
			}
			for text, y := range sources {
				i := Instr{Op: op, Size: size, Bytes: bytes, To: r[0], X: r[1], Y: y, Imm: 9, Repeat: strings.HasSuffix(name, ".BCST")}
				if strings.Contains(operands, "k") {
					i.Mask, i.Clear = 5, strings.HasSuffix(name, ".Z")
				}
				spelling := strings.NewReplacer("t", fmt.Sprint(letter, r[0]), "x", fmt.Sprint(letter, r[1]), "y", text, "m", text, "i", "$9", "k", "K5")
				samples = append(samples, encoded(evex, func(a *Assembler) { a.Vector(i) }, name, spelling.Replace(operands)))
			}
		}
	}
	return samples
}

func TestEncodingsAgreeWithGosAssembler(t *testing.T) {
	samples := integerSamples()
	for _, evex := range []bool{false, true} {
		for name, op := range map[string]Op{
			"ADD": Add, "SUB": Sub, "MUL": Mul, "DIV": Div, "MIN": Min, "MAX": Max, "AND": And, "ANDN": AndNot, "OR": Or, "XOR": Xor,
			"UNPCKL": MixLow, "UNPCKH": MixHigh,
			"FMADD231": Fused(MulAdd, XTimesY), "FMSUB132": Fused(MulSub, ToTimesY), "FNMADD213": Fused(NegMulAdd, XTimesTo),
		} {
			samples = append(samples, vectorSamples(op, evex, "V"+name+"PS", "V"+name+"PD", "y, x, t")...)
		}
		samples = append(samples, vectorSamples(Load, evex, "VMOVUPS", "VMOVUPD", "m, t")...)
		samples = append(samples, vectorSamples(Store, evex, "VMOVUPS", "VMOVUPD", "t, m")...)
		samples = append(samples, vectorSamples(Broadcast, evex, "VBROADCASTSS", "VBROADCASTSD", "m, t")...)
		samples = append(samples, vectorSamples(Sqrt, evex, "VSQRTPS", "VSQRTPD", "y, t")...)
		samples = append(samples, vectorSamples(AddBits, evex, "VPADDD", "VPADDQ", "y, x, t")...)
		samples = append(samples, vectorSamples(Permute, evex, "VPERMILPS", "VPERMILPD", "i, y, t")...)
	}
	samples = append(samples, vectorSamples(Round, false, "VROUNDPS", "VROUNDPD", "i, y, t")...)
	samples = append(samples, vectorSamples(LoadMasked, false, "VMASKMOVPS", "VMASKMOVPD", "m, x, t")...)
	samples = append(samples, vectorSamples(Round, true, "VRNDSCALEPS", "VRNDSCALEPD", "i, y, t")...)
	samples = append(samples, vectorSamples(Fused(MulAdd, XTimesY), true, "VFMADD231PS.BCST", "VFMADD231PD.BCST", "m, x, t")...)
	samples = append(samples, vectorSamples(PickFromTwo, true, "VPERMT2PS", "VPERMT2PD", "y, x, t")...)
	samples = append(samples, vectorSamples(Scale, true, "VSCALEFPS", "VSCALEFPD", "y, x, t")...)
	samples = append(samples, vectorSamples(ShuffleQuarters, true, "VSHUFF32X4", "VSHUFF64X2", "i, y, x, t")...)
	samples = append(samples, vectorSamples(BlendMasked, true, "VBLENDMPS", "VBLENDMPD", "y, x, k, t")...)
	samples = append(samples, vectorSamples(Load, true, "VMOVUPS.Z", "VMOVUPD.Z", "m, k, t")...)
	samples = append(samples, vectorSamples(Store, true, "VMOVUPS", "VMOVUPD", "t, k, m")...)

	want := assembleWithGo(t, samples)
	for _, s := range samples {
		got := hex.EncodeToString(s.code)
		if !strings.HasPrefix(want, got) {
			t.Fatalf("%s is %s, but Go's code goes on with %.24s", s.text, got, want)
		}
		want = want[len(got):]
	}
	if want != "" {
		t.Errorf("Go's code is longer by %s", want)
	}
}

// assembleWithGo returns the code of all samples, in hexadecimal.
func assembleWithGo(t *testing.T, samples []sample) string {
	var source, code strings.Builder
	source.WriteString("TEXT samples(SB), 4, $0\n")
	for _, s := range samples {
		source.WriteString(s.text + "\n")
	}
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "samples.s"), []byte(source.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	command := exec.Command("go", "tool", "asm", "-S", "-p", "main", "-o", filepath.Join(dir, "samples.o"), filepath.Join(dir, "samples.s"))
	command.Env = append(os.Environ(), "GOARCH=amd64")
	listing, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %.500s", err, listing)
	}
	for _, row := range regexp.MustCompile(`(?m)^\t0x[0-9a-f]+((?: [0-9a-f]{2}\b){1,16})  `).FindAllSubmatch(listing, -1) {
		code.WriteString(strings.ReplaceAll(string(row[1]), " ", ""))
	}
	return code.String()
}

func TestWhatCannotBeEncodedIsAnError(t *testing.T) {
	var far, lost Assembler
	far.Move(AX.Direct(), SI.At(1<<31))
	lost.Call(lost.NewLabel())
	for cause, a := range map[string]*Assembler{"does not fit": &far, "never placed": &lost} {
		if _, err := a.Link(); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want an error that says %q", err, cause)
		}
	}
}
