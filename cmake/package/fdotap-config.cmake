# find_package(fdotap) gives the program fdotap::fdotap, the library fdotap::libfdotap, and the
# function fdotap_optimize().
include("${CMAKE_CURRENT_LIST_DIR}/fdotap-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/FdotapOptimize.cmake")
