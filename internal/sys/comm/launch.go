package comm

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
)

// sizeVariables hold the number of ranks under Open MPI's mpiexec, MPICH's, and Slurm's srun.
var sizeVariables = []string{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}

// launched returns how many processes a launcher has started, with the variable that says so.
func launched() (size int, variable string) {
	for _, variable := range sizeVariables {
		// In the shell of "srun --pty", the other tasks do not run what the user types.
		interactive := strings.HasPrefix(variable, "SLURM") && os.Getenv("SLURM_PTY_PORT") != ""
		if size, err := strconv.Atoi(os.Getenv(variable)); err == nil && !interactive {
			return size, variable
		}
	}
	return 1, ""
}

// World returns the ranks that a launcher has started together, or nil if this process is on its own.
var World = sync.OnceValues(func() (*Group, error) {
	size, variable := launched()
	if size < 2 && os.Getenv("PMIX_RANK") == "" || size == 1 && variable != "" {
		return nil, nil
	}
	transport, err := openMPI()
	if err != nil {
		return nil, err
	}
	if _, joined := transport.Place(); variable != "" && joined != size {
		return nil, fmt.Errorf("%s says that there are %d ranks, but MPI has joined %d; use the mpiexec of the library that this was built with, or give srun its --mpi", variable, size, joined)
	}
	return New(transport)
})

// machine is what a rank knows of its neighbours.
type machine struct {
	rank    int // among the ranks on it
	sharers int // the ranks that may run on the same cores as this one, which is among them
}

var allowedCores = regexp.MustCompile(`Cpus_allowed_list:.*`)

func (g *Group) findMachine() error {
	host, _ := os.Hostname()                      // without a name, all ranks count as neighbours
	status, _ := os.ReadFile("/proc/self/status") // and without this, as sharing all cores
	host += "\n"
	places, err := g.Gather(host + string(allowedCores.Find(status)))
	for rank, place := range places {
		if rank < g.rank && strings.HasPrefix(place, host) {
			g.machine.rank++
		}
		if place == places[g.rank] {
			g.machine.sharers++
		}
	}
	return err
}

// LocalRank returns this rank's number among those on its machine.
func (g *Group) LocalRank() int {
	if g == nil {
		return 0
	}
	return g.machine.rank
}

// Threads returns this rank's share of the cores that it may run on.
func (g *Group) Threads() int {
	if g == nil {
		return runtime.GOMAXPROCS(0)
	}
	return min(runtime.GOMAXPROCS(0), max(1, runtime.NumCPU()/max(g.machine.sharers, 1)))
}
