#include "core/statistics.h"

#include <glib.h>
#include <math.h>

// The 97.5th percentile. Past the table, its series in 1 / degrees is right to three digits.
static double student_t(size_t degrees) {
    static const double first[] = {12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262};
    if (degrees <= G_N_ELEMENTS(first))
        return first[degrees - 1];
    return 1.960 + (2.372 + (2.823 + 2.556 / degrees) / degrees) / degrees;
}

struct interval mean_interval(const double *values, size_t count) {
    double mean = 0, squares = 0;
    for (size_t i = 0; i < count; i++)
        mean += values[i] / count;
    for (size_t i = 0; i < count; i++)
        squares += (values[i] - mean) * (values[i] - mean);
    double margin = student_t(count - 1) * sqrt(squares / (count - 1) / count);
    return (struct interval){mean - margin, mean, mean + margin};
}
