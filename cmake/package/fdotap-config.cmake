# find_package(fdotap) gives the program fdotap::fdotap, the library fdotap::libfdotap, and the
# functions fdotap_optimize() and fdotap_use_profile().
include("${CMAKE_CURRENT_LIST_DIR}/fdotap-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/FdotapOptimize.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/FdotapUseProfile.cmake")
