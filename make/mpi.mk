# Several ranks, through MPI. docs/ranks.md describes these targets.

# MPICC is the compiler wrapper of the site's library, which is asked only for its flags.
MPICC = mpicc
MPI_OUT = bin
# The command opens no socket and looks up no user, so other flags for C need not rebuild those packages.
MPI_TAGS = mpi,netgo,osusergo

MPI.mpich = $$(scripts/conda-env mpich mpich)
MPI.openmpi = $$(scripts/conda-env openmpi openmpi)
LIBRARIES = mpich openmpi

.PHONY: mpi mpi-cuda mpi-lint test-mpi $(LIBRARIES:%=test-mpi-%) test-mpi-cuda bench-ranks ranks-servers

mpi:
	scripts/with-mpi $(MPICC) go build -tags $(MPI_TAGS) -o $(MPI_OUT)/ ./cmd/violin $(MPI_MORE)

mpi-cuda: cuda-header
	$(CUDA_ENV) scripts/with-mpi $(MPICC) go build -tags $(MPI_TAGS),cudadrv -o $(MPI_OUT)/ ./cmd/violin

mpi-lint:
	scripts/with-mpi $(MPI.mpich)/bin/mpicc go vet -tags mpi ./internal/sys/comm
	scripts/with-mpi $(MPI.mpich)/bin/mpicc env $(LINT) run --build-tags mpi ./internal/sys/comm

test-mpi: $(LIBRARIES:%=test-mpi-%) test-mpi-cuda

# These need root or sudo, for network namespaces that lead nowhere else.
bin/mpiexec.test: FORCE
	scripts/debian-packages iproute2
	go test -tags mpiexec -c -o $@ ./engine/ranks/mpiexec

$(LIBRARIES:%=test-mpi-%): test-mpi-%: bin/mpiexec.test
	$(MAKE) mpi MPICC=$(MPI.$*)/bin/mpicc MPI_OUT=bin/$*
	scripts/with-two-hosts $< -test.timeout 20m -test.v -test.skip 'GPU|Slurm' -violin bin/$*/violin -mpiexec $(MPI.$*)/bin/mpiexec

test-mpi-cuda: bin/mpiexec.test standin
	$(MAKE) mpi-cuda MPICC=$(MPI.mpich)/bin/mpicc MPI_OUT=bin/mpich-cuda
	scripts/with-two-hosts $< -test.timeout 20m -test.v -test.run GPU -violin bin/mpich-cuda/violin -mpiexec $(MPI.mpich)/bin/mpiexec -standin "$(STANDIN)"

# LIBRARY is mpich or openmpi. CASES, such as "classifier:784,64,10:32", replaces the default list; see bench/ranks/ranks.py.
LIBRARY = openmpi

ranks-servers:
	$(MAKE) mpi MPICC=$(MPI.$(LIBRARY))/bin/mpicc MPI_OUT=bin/$(LIBRARY) MPI_MORE="./bench/models ./bench/nets"

bench-ranks: ranks-servers
	@scripts/with-two-hosts env PYTHONPATH=bench:bench/ops:bench/models:bench/nets $(PYTHON) bench/ranks/ranks.py bin/$(LIBRARY) $(MPI.$(LIBRARY))/bin/mpiexec --openblas $(OPENBLAS) $(CASES)

FORCE:
