/* Integrates 4 / (1 + x^2) from 0 to 1, with the strips shared among threads. */
#include <omp.h>
#include <stdio.h>

int main(void) {
    const long strips = 50000000;
    double sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (long i = 0; i < strips; i++) {
        double x = (i + 0.5) / strips;
        sum += 4 / (1 + x * x);
    }
    printf("pi is %.8f, on %d threads\n", sum / strips, omp_get_max_threads());
    return 0;
}
