// The driver calls for cards and memory. Like the real ones, all calls need a context
// on the calling thread, defer their work until something waits, and keep failing
// after a fault. standin.go lists the settings.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "context.h"

std::mutex mutex;
bool started;
thread_local CUcontext current;
static Counts unshared;
Counts* counts = &unshared;

long long setting(const char* name, long long otherwise) {
  const char* text = getenv(name);
  return text ? atoll(text) : otherwise;
}

bool planted(const char* fault) {
  const char* text = getenv("STANDIN_PLANT");
  return text && strcmp(text, fault) == 0;
}

bool on_device(CUdeviceptr at, size_t bytes) {
  auto block = current->blocks.upper_bound(at);
  return block-- != current->blocks.begin() && at + bytes <= block->first + block->second->bytes;
}

namespace {

constexpr int max_cards = 4;

CUctx_st contexts[max_cards];
std::map<const char*, size_t> pinned;

int cards() { return setting("STANDIN_CARDS", 2); }
long long capacity() { return setting("STANDIN_MEMORY", 2LL << 30); }

CUresult on_card(CUdevice card) {
  return !started ? CUDA_ERROR_NOT_INITIALIZED : card < 0 || card >= cards() ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}

bool is_pinned(const char* at, size_t bytes) {
  auto block = pinned.upper_bound(at);
  return block-- != pinned.begin() && at + bytes <= block->first + block->second;
}

void* host(CUdeviceptr at) { return reinterpret_cast<void*>(at); }

const std::map<CUresult, std::pair<const char*, const char*>> errors = {
#define ERROR(code, text) {CUDA_ERROR_##code, {"CUDA_ERROR_" #code, text}}
    ERROR(INVALID_VALUE, "invalid argument"),
    ERROR(OUT_OF_MEMORY, "out of memory"),
    ERROR(INVALID_CONTEXT, "no context on this thread"),
    ERROR(ILLEGAL_ADDRESS, "an access out of bounds"),
    ERROR(MISALIGNED_ADDRESS, "a misaligned access"),
    ERROR(LAUNCH_FAILED, "the launch failed"),
    ERROR(LAUNCH_OUT_OF_RESOURCES, "the launch needs too many resources"),
    ERROR(INVALID_PTX, "a PTX JIT compilation failed"),
    ERROR(NOT_SUPPORTED, "operation not supported"),
    ERROR(STREAM_CAPTURE_UNSUPPORTED, "operation not permitted when stream is capturing"),
    ERROR(UNKNOWN, "unknown error"),
#undef ERROR
};

}  // namespace

CUresult enqueue_product(CUstream stream, std::initializer_list<Span> spans, std::function<void()> work) {
  return on_stream(stream, [&] {
    for (const Span& span : spans) {
      if (!on_device(CUdeviceptr(span.at), span.bytes)) return CUDA_ERROR_INVALID_VALUE;
    }
    counts->products += !stream->graph;
    return enqueue(stream, [work] { return watched([&] { return work(), CUDA_SUCCESS; }); });
  });
}

#pragma GCC visibility push(default)
extern "C" {

CUresult cuInit(unsigned) {
  if (const char* path = getenv("STANDIN_COUNTS")) {
    const int file = open(path, O_RDWR | O_CREAT, 0600);
    if (file < 0 || ftruncate(file, sizeof(Counts))) return CUDA_ERROR_OPERATING_SYSTEM;
    counts = static_cast<Counts*>(mmap(nullptr, sizeof(Counts), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
    close(file);
  }
  started = cards() > 0 && cards() <= max_cards;
  return started ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorName(CUresult code, const char** name) {
  return errors.count(code) ? *name = errors.at(code).first, CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult code, const char** text) {
  return errors.count(code) ? *text = errors.at(code).second, CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDriverGetVersion(int* version) { return *version = setting("STANDIN_VERSION", CUDA_VERSION), CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int* count) { return *count = cards(), on_card(0); }
CUresult cuDeviceGet(CUdevice* card, int index) { return *card = index, on_card(index); }
CUresult cuDeviceGetName(char* name, int size, CUdevice card) { return snprintf(name, size, "Stand-in %d", card), on_card(card); }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice card) { return *bytes = capacity(), on_card(card); }

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice card) {
  const int capability = setting("STANDIN_CAPABILITY", 90);
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return *value = capability / 10, on_card(card);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return *value = capability % 10, on_card(card);
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: return *value = 2619000, on_card(card);  // as an H100 has them
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: return *value = 5120, on_card(card);
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice card) { return *context = contexts + card, on_card(card); }
CUresult cuCtxSetCurrent(CUcontext context) { return current = context, on_card(0); }
CUresult cuCtxGetDevice(CUdevice* card) { return in_context([=] { return *card = current - contexts, CUDA_SUCCESS; }); }

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return in_context([&] { return *total = capacity(), *free = capacity() - current->held, CUDA_SUCCESS; });
}

// A block is aligned only as far as its size is, which puts its end against the guard page.
CUresult cuMemAlloc(CUdeviceptr* at, size_t bytes) {
  return outside_capture([&] {
    if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
    if (bytes > size_t(capacity() - current->held)) return CUDA_ERROR_OUT_OF_MEMORY;
    auto block = std::make_unique<Guarded>(bytes);
    *at = CUdeviceptr(block->data);
    current->blocks[*at] = std::move(block);
    counts->allocations++, counts->held += bytes, current->held += bytes;
    return CUDA_SUCCESS;
  });
}

// This does not wait, so that work which still uses the block faults.
CUresult cuMemFree(CUdeviceptr at) {
  return outside_capture([&] {
    const auto block = current->blocks.extract(at);
    if (!block) return CUDA_ERROR_INVALID_VALUE;
    counts->frees++, counts->held -= block.mapped()->bytes, current->held -= block.mapped()->bytes;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemHostAlloc(void** at, size_t bytes, unsigned) {
  return outside_capture([&] {
    if (!(*at = malloc(bytes))) return CUDA_ERROR_OUT_OF_MEMORY;
    pinned[static_cast<char*>(*at)] = bytes;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  return on_stream(stream, [=] {
    if (!on_device(to, bytes)) return CUDA_ERROR_INVALID_VALUE;
    counts->clears++;
    return enqueue(stream, [=] { return memset(host(to), value, bytes), CUDA_SUCCESS; });
  });
}

// The source is read late, so it must be pinned and left alone until then.
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return on_stream(stream, [=] {
    if (!on_device(to, bytes) || !is_pinned(static_cast<const char*>(from), bytes)) return CUDA_ERROR_INVALID_VALUE;
    counts->uploads++, counts->uploaded += bytes;
    return enqueue(stream, [=] { return memcpy(host(to), from, bytes), CUDA_SUCCESS; });
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return on_stream(stream, [=] {
    if (!on_device(to, bytes) || !on_device(from, bytes)) return CUDA_ERROR_INVALID_VALUE;
    return enqueue(stream, [=] { return memcpy(host(to), host(from), bytes), CUDA_SUCCESS; });
  });
}

// This is on the null stream, and so waits for none of the others.
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return outside_capture([=] {
    if (!on_device(from, bytes)) return CUDA_ERROR_INVALID_VALUE;
    counts->downloads++, counts->downloaded += bytes;
    return memcpy(to, host(from), bytes), CUDA_SUCCESS;
  });
}

}  // extern "C"
