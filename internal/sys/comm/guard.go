//go:build mpi

package comm

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// guard outlives a rank that is killed, and ends its Slurm step. Unlike mpiexec, srun would let the others wait.
const guard = `trap '' INT TERM HUP; read -r _ || { echo "violin: rank $0 has died, so its job ends" >&2; exec scancel --signal=KILL "$SLURM_JOB_ID.$SLURM_STEP_ID"; }`

// startGuard returns the pipe to which a line must go before this process ends. It needs no guard unless srun has started it.
func startGuard(rank, size int) (io.Writer, error) {
	if os.Getenv("SLURM_STEP_NUM_TASKS") != fmt.Sprint(size) || os.Getenv("SLURM_PTY_PORT") != "" {
		return io.Discard, nil
	}
	cmd := exec.Command("sh", "-c", guard, fmt.Sprint(rank))
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Setsid: true}
	pipe, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	return pipe, cmd.Start()
}
