// All of libfdotap. Link with `pkg-config --cflags --libs fdotap`, or CMake's fdotap::libfdotap.
#ifndef FDOTAP_H
#define FDOTAP_H

#include <fdotap/convert.h>
#include <fdotap/error.h>
#include <fdotap/indexed.h>
#include <fdotap/log.h>
#include <fdotap/record.h>
#include <fdotap/recording.h>

#endif
