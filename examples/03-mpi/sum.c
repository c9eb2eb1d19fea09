/* Each rank adds up its share of the numbers to 1000, and rank 0 adds up the shares. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, ranks;
    long share = 0, sum = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (long number = rank + 1; number <= 1000; number += ranks)
        share += number;
    MPI_Reduce(&share, &sum, 1, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("the sum is %ld, from %d ranks\n", sum, ranks);
    MPI_Finalize();
    return 0;
}
