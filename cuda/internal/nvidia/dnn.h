// Our calls of cuDNN. All need a current context. Those that return text return NULL, or what went wrong.
#include <stddef.h>

#include "shim.h"

struct violin_dnn;
struct violin_conv;

const char *violin_dnn_open(struct violin_dnn **dnn, const char *path, CUstream stream);

enum violin_pass { violin_writes_result, violin_writes_image, violin_writes_filter };

// Tensors are dense, with channels first. Channels and filters count those of one group.
struct violin_conv_shape {
  enum violin_pass pass;
  int wide, tf32;
  int batch, groups, channels, filters;
  int image[2], size[2], stride[2], pad[2], dilation[2], result[2];
};

// violin_dnn_choose returns NULL unless cuDNN has an algorithm that repeats to the bit, within so many bytes of
// workspace. It then leaves there the number that it needs.
struct violin_conv *violin_dnn_choose(const struct violin_dnn *dnn, struct violin_conv_shape shape, size_t *bytes);

const char *violin_dnn_convolve(const struct violin_dnn *dnn, const struct violin_conv *conv, CUdeviceptr image, CUdeviceptr filter, CUdeviceptr result,
                                CUdeviceptr workspace);
