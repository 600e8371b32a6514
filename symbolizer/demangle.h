// Names for people to read. Profiles keep the mangled ones.
#pragma once

// The C++ or Rust name in source form, or else a copy. A suffix such as "@plt", "@@VERSION" or
// BOLT's "/1" is kept. Pass the result through text_printable for a terminal. The caller frees it.
char *demangle(const char *name);
