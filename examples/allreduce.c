// Sums a megabyte of numbers over all ranks. mpi.toml runs it.
#include <mpi.h>
#include <stdio.h>

enum { COUNT = 250000 };

int main(int argc, char **argv) {
    static int own[COUNT], sums[COUNT];
    char host[MPI_MAX_PROCESSOR_NAME];
    int rank, length;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Get_processor_name(host, &length);
    for (int i = 0; i < COUNT; i++) {
        own[i] = rank + 1;
    }
    MPI_Allreduce(own, sums, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("%s has the sum %d\n", host, sums[COUNT - 1]);
    return MPI_Finalize();
}
