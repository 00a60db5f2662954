package trainer

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// bar shows a loop's progress, with the mean loss since it was last drawn. A nil bar shows
// nothing. A writer that fails is no reason to stop training, so its errors are dropped.
type bar struct {
	inner       *progressbar.ProgressBar
	to          io.Writer
	pause       time.Duration
	drawn       time.Time
	last        Status
	sum         float64
	steps, done int // since it was drawn; before this call of Fit
}

func newBar(to io.Writer, done, total int) *bar {
	if to == nil || done == total {
		return nil
	}
	b := &bar{to: to, pause: 5 * time.Second, done: done} // a log keeps every drawing
	if file, ok := to.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		b.pause = time.Second / 5
	}
	b.inner = progressbar.NewOptions(total-done, progressbar.OptionSetWriter(to), progressbar.OptionShowCount(), progressbar.OptionSetWidth(24))
	return b
}

func (b *bar) show(s Status) {
	if b == nil {
		return
	}
	if b.last, b.sum, b.steps = s, b.sum+s.Loss, b.steps+1; time.Since(b.drawn) >= b.pause {
		b.draw()
	}
}

func (b *bar) draw() {
	b.inner.Describe(fmt.Sprintf("epoch %d, loss %.4g", b.last.Epoch, b.sum/float64(b.steps)))
	_ = b.inner.Set(b.last.Step - b.done)
	b.drawn, b.sum, b.steps = time.Now(), 0, 0
}

func (b *bar) close() {
	if b == nil {
		return
	}
	if b.steps > 0 {
		b.draw()
	}
	_, _ = fmt.Fprintln(b.to)
}
