// The private side of fdotap_stopper.
#pragma once

#include <fdotap/record.h>

#include <stdatomic.h>

struct fdotap_stopper {
    int fd; // Readable once it is triggered.
    atomic_bool is_triggered;
};
