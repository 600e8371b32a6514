// What a few noisy measurements say about their mean.
#pragma once

#include <stddef.h>

struct interval {
    double low, mean, high;
};

// The mean and its 95% confidence interval by Student's t. Takes at least two values.
struct interval mean_interval(const double *values, size_t count);
