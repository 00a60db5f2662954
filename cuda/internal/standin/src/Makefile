# make OUT=folder CUDA_HEADERS=folder builds the stand-in driver. KERNELS may name a changed copy of the kernels.
KERNELS = ../../kernels/src
OPTIMIZE = -O2
# Hardened jumps refuse to change stacks.
FLAGS = -std=c++17 -fPIC -fvisibility=hidden -fno-strict-aliasing -ffp-contract=off -U_FORTIFY_SOURCE -fcf-protection=none -Wall -Wextra -Werror -isystem "$(CUDA_HEADERS)"
OBJECTS = $(addprefix $(OUT)/,cublas.o cudnn.o driver.o modules.o nccl.o ptx.o simulate.o streams.o tensor_cores.o traffic.o)

$(OUT)/libcuda.so.1: $(OBJECTS) kernels.cc $(wildcard $(KERNELS)/*)
	$(CXX) $(FLAGS) $(OPTIMIZE) -fsanitize=alignment -fsanitize-undefined-trap-on-error -I$(KERNELS) -shared -Wl,-Bsymbolic -o $@ kernels.cc $(OBJECTS)
	ln -sf libcuda.so.1 $(OUT)/libcublas.so.13
	ln -sf libcuda.so.1 $(OUT)/libcudnn.so.9
	ln -sf libcuda.so.1 $(OUT)/libnccl.so.2

$(OUT)/%.o: %.cc $(wildcard *.h) ../../nvidia/libraries.h
	@mkdir -p $(OUT)
	$(CXX) $(FLAGS) -O2 -c -o $@ $<
