# Tests against a real one-node Slurm. They need root or sudo, and Debian's packages.

.PHONY: test-slurm

test-slurm: bin/mpiexec.test
	scripts/debian-packages slurmctld slurmd slurm-client munge iproute2
	go test -tags slurm -c -o bin/slurm.test ./cmd/violin
	cd cmd/violin && ../../scripts/with-slurm ../../bin/slurm.test -test.timeout 30m -test.v -test.run '^TestSlurm'
	$(MAKE) mpi MPICC=$(MPI.mpich)/bin/mpicc MPI_OUT=bin/mpich
	scripts/with-slurm $< -test.v -test.run Slurm -violin $(CURDIR)/bin/mpich/violin
