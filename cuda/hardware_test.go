//go:build cudadrv && !standin

package cuda

const simulated = false
