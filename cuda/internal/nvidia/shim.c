//go:build cudadrv

// Lets one binary run with or without a driver. We define every driver function
// that cu uses, as a jump through a pointer that is filled in when a GPU is asked
// for. The definitions are hidden, so cuBLAS never sees them.
#include "shim.h"

#include <dlfcn.h>
#include <stddef.h>

#ifndef __x86_64__
#error "the CUDA back end is written for Linux on x86-64"
#endif

#define HIDDEN __attribute__((visibility("hidden")))

static CUresult absent(void) { return CUDA_ERROR_NOT_INITIALIZED; }

// Passing the name on expands it to the version that cuda.h selects.
#define DEFINE(name)                                                      \
  HIDDEN void *violin_real_##name = (void *)absent;                       \
  __asm__(".pushsection .text\n.globl " #name "\n.hidden " #name "\n"     \
          ".type " #name ", @function\n" #name ":\n"                      \
          "jmp *violin_real_" #name "(%rip)\n.popsection");
#define FORWARD(name) DEFINE(name)
#include "symbols.h"
#undef FORWARD

// cu calls this as the program starts, and exits if it fails.
HIDDEN CUresult cuInit(unsigned flags) {
  (void)flags;
  return CUDA_SUCCESS;
}

const char *violin_load_driver(CUresult *started) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL), *found;
  CUresult (*init)(unsigned) = driver ? (CUresult(*)(unsigned))dlsym(driver, "cuInit") : NULL;
  if (!init) return dlerror();
#define RESOLVE(name) \
  if ((found = dlsym(driver, #name))) violin_real_##name = found;
#define FORWARD(name) RESOLVE(name)
#include "symbols.h"
  *started = init(0);
  return NULL;
}
