# Builds kernlift's kernels with GNU Make. Save this as kernlift.mk, and use it like so:
#
#   include kernlift.mk
#   CFLAGS += $(KERNLIFT_CFLAGS)
#   program: main.o $(KERNLIFT_OBJECTS)
#   	$(CC) $(LDFLAGS) $^ $(KERNLIFT_LIBS) $(LDLIBS) -o $@
#
# `make KERNLIFT_CPU_ONLY=1` needs no GPU SDK, and `make KERNLIFT=true` skips the check for stale
# kernels. Run `kernlift build-rules --for make` again once a kernel is added, removed or switched.

kernlift_goal := $(.DEFAULT_GOAL)

@FILES@

KERNLIFT ?= kernlift
KERNLIFT_CHECK_FLAGS ?= $(CPPFLAGS) $(CFLAGS)
NVCC ?= nvcc
NVCCFLAGS ?= -O2
OPENCL_LIBS ?= -lOpenCL

# Loops are not to fuse a multiplication and an addition, so that they agree with their kernels.
KERNLIFT_CFLAGS = -ffp-contract=off
KERNLIFT_LIBS =
KERNLIFT_OBJECTS =

ifneq ($(filter-out 0,$(KERNLIFT_CPU_ONLY)),)
KERNLIFT_CFLAGS += -DKERNLIFT_CPU_ONLY
else
ifneq ($(KERNLIFT_OPENCL),)
KERNLIFT_OBJECTS += $(KERNLIFT_OPENCL:.c=.o)
KERNLIFT_LIBS += $(OPENCL_LIBS)

# The runtime is compiled once. A kernel that has another release of it keeps to its own.
kernlift_release := $(shell sed -n 's/.*define  *KERNLIFT_RELEASE  *\(0x[0-9a-f]*\).*/\1/p' $(wildcard $(KERNLIFT_RUNTIME)) /dev/null)
ifneq ($(kernlift_release),)
KERNLIFT_OBJECTS += kernlift_opencl.o
$(KERNLIFT_OPENCL:.c=.o): override CFLAGS += -DKERNLIFT_LINKED=$(kernlift_release)
$(KERNLIFT_OPENCL:.c=.o): $(KERNLIFT_RUNTIME)
kernlift_opencl.o: $(KERNLIFT_RUNTIME)
	echo '#include "$(KERNLIFT_RUNTIME)"' | $(CC) $(CPPFLAGS) $(CFLAGS) $(TARGET_ARCH) -DKERNLIFT_LIBRARY -x c -c - -o $@
endif
endif
ifneq ($(KERNLIFT_CUDA)$(KERNLIFT_JOINED),)
kernlift_nvcc := $(dir $(shell command -v $(firstword $(NVCC)) 2>/dev/null))
CUDA_LIBS ?= -L$(kernlift_nvcc)../lib64 -L$(kernlift_nvcc)../lib -lcudart_static -lstdc++ -ldl -lrt
# A driver that is older than the toolkit needs machine code for its GPU.
kernlift_gpus = $(if $(filter -arch% -gencode% --gpu-architecture% --generate-code%,$(NVCC) $(NVCCFLAGS)),,-arch=all-major)
kernlift_compile = $(NVCC) $(KERNLIFT_ARITHMETIC) $(kernlift_gpus) -Xcompiler -ffp-contract=off $(filter -D% -U% -I%,$(CPPFLAGS) $(CFLAGS)) $(NVCCFLAGS)
KERNLIFT_OBJECTS += $(KERNLIFT_CUDA:=.o) $(KERNLIFT_JOINED)
KERNLIFT_LIBS += $(CUDA_LIBS)

$(KERNLIFT_CUDA:=.o): %.o: %
	$(kernlift_compile) -c $< -o $@

# nvcc takes far longer to start than to compile a kernel, so it gets them as one file. Each keeps its macros to itself.
$(KERNLIFT_JOINED):
	@for file in $(filter %.cu,$^); do \
	  names="KERNLIFT_GROUP $$(sed -nE 's/^[[:blank:]]*#[[:blank:]]*(define|undef)[[:blank:]]+([A-Za-z0-9_]+).*/\2/p' $$file)"; \
	  printf '#pragma push_macro("%s")\n' $$names; echo "#include \"$$file\""; printf '#pragma pop_macro("%s")\n' $$names; \
	done > .$(@:.o=.cu)
	$(kernlift_compile) -c .$(@:.o=.cu) -o $@
	@rm .$(@:.o=.cu)
endif
KERNLIFT_LIBS += -lm -pthread

# Kernels that this build checks need not look for their sources when the program runs. An empty
# file records which way they were built, so that they are built again when that changes.
kernlift_mode := $(if $(filter true : echo,$(notdir $(firstword $(KERNLIFT)))),unchecked,checked)
ifeq ($(kernlift_mode),checked)
KERNLIFT_CFLAGS += -DKERNLIFT_SYNCED
$(KERNLIFT_OBJECTS): override CFLAGS += -DKERNLIFT_SYNCED
endif
$(KERNLIFT_OBJECTS): .kernlift-built-$(kernlift_mode) | kernlift-check
.kernlift-built-$(kernlift_mode):
	@rm -f .kernlift-built-*; touch $@
endif

.PHONY: kernlift-check
kernlift-check:
	$(KERNLIFT) sync --check $(KERNLIFT_CALLERS) -- $(KERNLIFT_CHECK_FLAGS)

.DEFAULT_GOAL := $(kernlift_goal)
