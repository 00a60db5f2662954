package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine/curvature"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/train"
)

const (
	defaultTop = 10
	// By default the trace gets the probes that so many operations pay for, which take a fraction
	// of a second. With fewer than leastProbes the standard error would itself be too uncertain.
	traceOperations, leastProbes, mostProbes = 1e10, 24, 1024
	// productOperations is about what a product takes for each parameter and row.
	productOperations = 12
)

var curvatureOperators = map[string]func(curvature.Problem, curvature.Settings) (*curvature.Operator, error){
	"hessian": curvature.Hessian, "ggn": curvature.GaussNewton, "fisher": curvature.Fisher,
}

type spectrumFlags struct {
	commonFlags
	lossFlags
	source                       modelFlags
	operator, precision, density string
	batch, probes                int
	cache                        uint32 // in MiB
	eigen                        curvature.EigenSettings
	densityProbes                int
	topGiven, probesGiven, job   bool
}

func spectrumCommand() *cobra.Command {
	var f spectrumFlags
	cmd := &cobra.Command{
		Use: "spectrum MODEL DATA", Short: "Give the eigenvalues, trace and density of a model's Hessian",
		Long: `Measure the curvature of a net's own loss, the mean squared error of its values or
the cross-entropy of its classes, in all its weights and over all the rows of a CSV
table or a .npz file.

An ONNX file or a saved model takes the arrays of a .npz file by name. Its loss is
either of those against the array that --target names, or the output that --loss names.`,
		Example: `  violin spectrum iris.safetensors examples/training/iris.csv --top 5 --density density.png
  violin spectrum resnet.onnx images.npz --target label --classify --top 5
  violin spectrum from-pytorch.safetensors data.npz --activation tanh --operator ggn --json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 2 {
				return badInput(errors.New("spectrum takes a model file and a data file"))
			}
			if cmd.Flags().Changed("batch") && f.batch < 1 {
				return badInput(fmt.Errorf("--batch must be at least 1, not %d", f.batch))
			}
			if jobOf(cmd.Context()).split == byWidth {
				return badInput(errors.New("spectrum splits the data's rows, and not the width"))
			}
			f.topGiven, f.probesGiven = cmd.Flags().Changed("top"), cmd.Flags().Changed("probes")
			if f.density != "" && !cmd.Flags().Changed("density-probes") {
				f.densityProbes = densityProbes
			}
			if err := f.check(args); err != nil {
				return badInput(err)
			}
			return f.run(cmd, args[0], args[1])
		},
	}
	f.commonFlags.add(cmd, "a .npz `file` for the eigenvectors and the diagonal")
	f.source.add(cmd)
	f.lossFlags.add(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.operator, "operator", "hessian", "the matrix: hessian, ggn (Gauss-Newton) or fisher (empirical)")
	flags.IntVar(&f.eigen.Top, "top", defaultTop, "how many of the greatest eigenvalues to find")
	flags.IntVar(&f.eigen.Bottom, "bottom", 0, "how many of the least eigenvalues to find")
	flags.Float64Var(&f.eigen.Tolerance, "tolerance", 0, "the most residual, as a share of its eigenvalue (default 1e-4 in float32, 1e-8 in float64)")
	flags.IntVar(&f.eigen.Products, "max-products", 0, "the most products for the eigenvalues (default 1000, and 100 more for each)")
	flags.IntVar(&f.probes, "probes", 0, fmt.Sprintf("the products for the trace; 0 leaves it out (default from %d for a large problem to %d)", leastProbes, mostProbes))
	flags.StringVar(&f.density, "density", "", "a PNG `file` for a plot of the spectral density")
	flags.IntVar(&f.densityProbes, "density-probes", 0, fmt.Sprintf("the random vectors for the density, each of %d products (default %d with --density)", densityNodes, densityProbes))
	flags.IntVar(&f.batch, "batch", 0, "the rows in memory at a time (default 256, or fewer for a large model)")
	addSplitFlag(cmd, byRows)
	flags.BoolVar(&f.job, "job", false, "DATA is a job from the Python package")
	_ = flags.MarkHidden("job") // fails only for an unknown flag
	flags.Uint32Var(&f.cache, "cache", 0, "the `MiB` that may keep the activations of all rows, for faster products (default four times the model's size)")
	flags.StringVar(&f.precision, "precision", "", "float32 or float64 (default the model's)")
	return cmd
}

func (f *spectrumFlags) check(inputs []string) error {
	switch {
	case curvatureOperators[f.operator] == nil:
		return fmt.Errorf("--operator must be hessian, ggn or fisher, not %q", f.operator)
	case f.precision != "" && f.precision != "float32" && f.precision != "float64":
		return fmt.Errorf("--precision must be float32 or float64, not %q", f.precision)
	case f.densityProbes < 0 || f.densityProbes == 1 || f.densityProbes == 0 && f.density != "":
		return fmt.Errorf("a density needs at least 2 probes, not %d", f.densityProbes)
	case min(f.eigen.Top, f.eigen.Bottom, f.eigen.Products) < 0:
		return errors.New("--top, --bottom and --max-products must not be negative")
	case !(f.eigen.Tolerance >= 0 && f.eigen.Tolerance < 1):
		return fmt.Errorf("--tolerance must be between 0 and 1, not %v", f.eigen.Tolerance)
	case f.probes < 0 || f.probes == 1:
		return fmt.Errorf("--probes must be 0, or at least 2 to give a standard error, not %d", f.probes)
	case f.out != "" && filepath.Clean(f.out) == filepath.Clean(f.density):
		return errors.New("--out and --density name the same file")
	}
	for flag, path := range map[string]string{"--out": f.out, "--density": f.density} {
		if path == "" {
			continue
		}
		if err := prepareOutput(path, inputs...); err != nil {
			return errors.New(strings.Replace(err.Error(), "--out", flag, 1))
		}
	}
	return nil
}

// load reads the problem, and begins the report with its sizes.
func (f *spectrumFlags) load(modelPath, dataPath string) (p curvature.Problem, r spectrumReport, err error) {
	fitted, data, err := f.source.load(modelPath, dataPath)
	if err != nil {
		return p, r, err
	}
	if f.precision != "" {
		fitted.Net.Float64 = f.precision == "float64"
	}
	loss, points, labels, err := train.Examples(fitted, data)
	if err != nil {
		return p, r, markInput(err)
	}
	model, err := fitted.Model()
	if err != nil {
		return p, r, err
	}
	p = curvature.Problem{Model: model.Class.Function(), Loss: loss}
	r = spectrumReport{Operator: f.operator, Loss: lossName(fitted), Rows: points.Shape()[0], Precision: loss.Dtype().String()}
	for i, param := range model.Class.Params() {
		p.Params = append(p.Params, tensor.New(tensor.WithBacking(model.Values[i])))
		r.Layers = append(r.Layers, layerReport{Name: param.Node.Name(), Parameters: len(model.Values[i])})
		r.Parameters += len(model.Values[i])
	}
	p.Data, err = curvature.Tensors(points, labels)
	return p, r, err
}

func lossName(model nets.Fitted) string {
	if model.Classes != nil {
		return "cross-entropy"
	}
	return "mean squared error"
}

// openNet makes the operator of a net.
func (s *spectrumStudy) openNet(modelPath, dataPath string) error {
	problem, report, err := s.load(modelPath, dataPath)
	if s.report = report; err == nil {
		err = s.prepare()
	}
	if err == nil {
		s.source.announce(s.console)
		s.operator, err = curvatureOperators[report.Operator](problem, s.settings)
	}
	return err
}

// prepare settles what depends on the sizes in the report: the defaults, and the device.
func (s *spectrumStudy) prepare() error {
	r := s.report
	if !s.topGiven {
		s.eigen.Top = min(s.eigen.Top, r.Parameters)
	}
	if most := max(s.eigen.Top, s.eigen.Bottom); most > r.Parameters {
		return badInput(fmt.Errorf("the model has %d parameters, and so fewer than %d eigenvalues", r.Parameters, most))
	}
	perRow := productOperations * float64(r.Parameters)
	if !s.probesGiven {
		s.probes = int(min(max(traceOperations/(perRow*float64(r.Rows)), leastProbes), mostProbes))
	}
	backend, err := s.console.openDevice(s.device, perRow*float64(min(cmp.Or(s.batch, usualBatch), r.Rows)))
	s.settings = curvature.Settings{Backend: backend, Batch: s.batch, Cache: int64(s.cache) << 20, Progress: s.progress}
	return err
}

func (s *spectrumStudy) open(cmd *cobra.Command, modelPath, dataPath string) error {
	if s.job {
		return s.openJob(cmd, modelPath, dataPath)
	}
	switch model, err := s.source.openModel(cmd, modelPath); {
	case err != nil:
		return err
	case model != nil:
		return s.openModel(model, dataPath)
	}
	if err := onlyFor(cmd, modelsKind, "loss", "output"); err != nil {
		return err
	}
	return s.openNet(modelPath, dataPath)
}

func (f *spectrumFlags) run(cmd *cobra.Command, modelPath, dataPath string) error {
	began, ctx, c := time.Now(), cmd.Context(), newConsole(cmd)
	if collectEagerly(); f.job {
		ctx = whileAttached(cmd)
	}
	s := &spectrumStudy{spectrumFlags: f, console: c, report: spectrumReport{Operator: f.operator}, data: new(arrayFile)}
	err := s.open(cmd, modelPath, dataPath)
	defer s.data.Close()
	if err != nil {
		return err
	}
	defer s.operator.Close()
	debug.FreeOSMemory() // what the reading has left, before the vectors come
	if err := s.measure(ctx); err != nil {
		return err
	}
	s.report.Device, s.report.Products, s.report.Seconds = c.describe(s.settings.Backend), s.operator.Products(), time.Since(began).Seconds()
	if !s.report.Converged {
		c.notice("the eigenvalues have not all converged; raise --max-products or --tolerance")
	}
	if f.json {
		err = printJSON(c, s.report)
	} else {
		err = s.report.print(c)
	}
	return errors.Join(err, c.once(s.save))
}

// spectrumStudy is one run of the command.
type spectrumStudy struct {
	*spectrumFlags
	console       *console
	settings      curvature.Settings
	data          *arrayFile // which the operator may go on reading
	operator      *curvature.Operator
	report        spectrumReport
	spectrum      curvature.Spectrum
	diagonal      curvature.Diagonal
	before, total int // the products of the earlier stages, and of this one
}

func (s *spectrumStudy) progress(products int) {
	name := s.report.Stages[len(s.report.Stages)-1].Name
	if s.console.progress(products-s.before, name+", products"); s.job {
		_ = printJSON(s.console, progressEvent{name, products - s.before, s.total}) // a reader that has gone ends the run anyway
	}
}

// stage times some work, and shows its progress towards a number of products, or -1 if that is unknown.
func (s *spectrumStudy) stage(name string, products int, work func() error) error {
	began := time.Now()
	s.report.Stages, s.before = append(s.report.Stages, stageReport{Name: name}), s.operator.Products()
	s.console.described = time.Time{} // so that the new name shows at once
	s.console.startBar(products)
	defer s.console.stopBar()
	s.total = products
	s.progress(s.before)
	err := work()
	s.report.Stages[len(s.report.Stages)-1] = stageReport{name, s.operator.Products() - s.before, time.Since(began).Seconds()}
	return err
}

func (s *spectrumStudy) measure(ctx context.Context) (err error) {
	if s.eigen.Seed, s.spectrum.Converged = s.seed, true; s.eigen.Top+s.eigen.Bottom > 0 {
		err = s.stage("eigenvalues", -1, func() (err error) {
			s.spectrum, err = s.operator.Eigenpairs(ctx, s.eigen)
			return err
		})
	}
	s.report.setSpectrum(s.spectrum)
	if err == nil && s.probes > 0 {
		err = s.stage("trace", min(s.probes, s.report.Parameters), func() (err error) {
			settings := curvature.TraceSettings{Products: s.probes, Deflate: s.spectrum.Top, Seed: s.seed}
			if s.out == "" || s.job {
				s.diagonal.Trace, err = s.operator.Trace(ctx, settings)
			} else {
				s.diagonal, err = s.operator.Diagonal(ctx, settings)
			}
			s.report.setTrace(s.diagonal.Trace)
			return err
		})
	}
	if err == nil && s.densityProbes > 0 {
		settings := curvature.DensitySettings{Probes: s.densityProbes, Nodes: min(densityNodes, s.report.Parameters), Seed: s.seed}
		err = s.stage("density", settings.Probes*settings.Nodes, func() error {
			density, err := s.operator.Density(ctx, settings)
			s.report.Density = (*densityReport)(&density)
			return err
		})
	}
	return err
}
