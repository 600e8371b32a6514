// Floating point whose results steer branches, until it is ended: scalar, vectorized, long double,
// the math library, rounding modes, and conversions from and to text.
#include <complex.h>
#include <fenv.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIZE = 24 };

static int escape_time(double complex point) {
    int steps = 0;
    for (double complex z = 0; steps < 40 && cabs(z) < 2; steps++)
        z = z * z + point;
    return steps;
}

static double eliminate(double seed) {
    static float rows[SIZE][SIZE];
    for (int i = 0; i < SIZE; i++)
        for (int j = 0; j < SIZE; j++)
            rows[i][j] = (float)(seed * (i * j % 7) + 1.0 / (1 + i + j));
    double logarithm = 0;
    for (int column = 0; column < SIZE; column++) {
        int best = 0;
        for (int i = 1; i < SIZE; i++)
            if (fabsf(rows[i][column]) > fabsf(rows[best][column]))
                best = i;
        float pivot = rows[best][column];
        if (fabsf(pivot) < 1e-6F)
            break;
        logarithm += logf(fabsf(pivot));
        for (int i = 0; i < SIZE; i++) {
            float factor = rows[i][column] / pivot;
            for (int j = 0; i != best && j < SIZE; j++)
                rows[i][j] -= factor * rows[best][j];
        }
    }
    return logarithm;
}

static long double solve_kepler(long double mean, long double eccentricity) {
    long double angle = mean, step = 1;
    for (int i = 0; i < 20 && fabsl(step) > 1e-17L; i++) {
        step = (angle - eccentricity * sinl(angle) - mean) / (1 - eccentricity * cosl(angle));
        angle -= step;
    }
    return angle;
}

int main(void) {
    double x = 0.3;
    for (unsigned round = 0;; round++) {
        fesetround(round % 3 ? FE_TONEAREST : FE_UPWARD);
        double sum = eliminate(x);
        for (int i = 0; i < 10; i++) {
            x = 3.99 * x * (1 - x);
            sum += escape_time(x - 1 + I * sin(7 * x)) + pow(x, 1.7) + atan2(x, exp(-x)) +
                   fmod(1e3 * x, 0.7) + floor(tgamma(1 + x) * 9);
        }
        char text[96];
        snprintf(text, sizeof text, "%.17g %Lf", sum, solve_kepler(6 * x, 0.4L));
        x = 0.1 + 0.8 * fabs(remainder(strtod(text, NULL), 1));
        if (round % 1000 == 0)
            puts(text);
    }
}
