cmake_minimum_required(VERSION 3.22)
project(fdotap VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Profiles for llvm-bolt, GCC, Clang and rustc from an ordinary binary")

option(FDOTAP_TESTS "Build the tests" OFF)
option(FDOTAP_WERROR "Treat compiler warnings as errors" OFF)
set(FDOTAP_SANITIZERS "" CACHE STRING "What to pass to -fsanitize=, such as address,undefined")
option(FDOTAP_FUZZ "Link the fuzz targets with libFuzzer (needs Clang)" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
include(GNUInstallDirs)

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wmissing-prototypes
                    -Wstrict-prototypes -Wno-missing-field-initializers -Wno-unused-parameter
                    $<$<BOOL:${FDOTAP_WERROR}>:-Werror>)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(DEPS REQUIRED IMPORTED_TARGET
                  glib-2.0>=2.74 libelf>=0.188 libdw>=0.188 libxxhash>=0.8 jansson>=2.14 yaml-0.1
                  libzstd>=1.4 zlib liblzma)
find_library(ZYDIS_LIBRARY Zydis REQUIRED)
# Zydis has no pkg-config file, and each major version changes its interface.
find_file(ZYDIS_HEADER Zydis/Zydis.h REQUIRED)
file(STRINGS ${ZYDIS_HEADER} zydis_4 REGEX "define ZYDIS_VERSION .*0x0004")
if(NOT zydis_4)
  message(FATAL_ERROR "fdotap needs Zydis 4, but ${ZYDIS_HEADER} is of another version")
endif()
find_library(PFM_LIBRARY pfm REQUIRED)
find_library(IBERTY_LIBRARY NAMES iberty_pic iberty REQUIRED)

# What every part of the library, the program and the tests is compiled and linked with.
add_library(fdotap_settings INTERFACE)
target_include_directories(fdotap_settings INTERFACE . include ${PROJECT_BINARY_DIR}/generated)
target_compile_definitions(fdotap_settings INTERFACE
                           FDOTAP_VERSION="${PROJECT_VERSION}"
                           GLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_74
                           GLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_74)
target_link_libraries(fdotap_settings INTERFACE PkgConfig::DEPS ${ZYDIS_LIBRARY} ${PFM_LIBRARY}
                      ${IBERTY_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS} m)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
     core/*.c collector/*.c symbolizer/*.c writer/*.c report/*.c)
list(FILTER library_sources EXCLUDE REGEX "^collector/heap/preload/")
foreach(processor x86_64 aarch64)
  if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL processor)
    list(FILTER library_sources EXCLUDE REGEX "/${processor}/")
  endif()
endforeach()

# The whole library, private functions included: the program and the tests link this.
add_library(fdotap_internal STATIC ${library_sources})
target_link_libraries(fdotap_internal PUBLIC fdotap_settings)

file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(fdotap ${cli_sources})
target_link_libraries(fdotap PRIVATE fdotap_internal)

# One file for each further part: the heap library, embedded pages, install rules, sanitizers.
file(GLOB parts CONFIGURE_DEPENDS cmake/parts/*.cmake)
foreach(part IN LISTS parts)
  include(${part})
endforeach()

if(FDOTAP_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
