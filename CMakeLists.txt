cmake_minimum_required(VERSION 4.4)
project(corten VERSION 0.1.0 DESCRIPTION "A CPU runtime for neural networks" LANGUAGES CXX C)

option(CORTEN_BUILD_CLI "Build the corten command" ON)
option(CORTEN_BUILD_PYTHON "Build the Python module" OFF)
option(CORTEN_PORTABLE "Build a wheel that suits systems with an older GCC" OFF)
option(CORTEN_BUILD_TESTS "Build the tests" OFF)
option(CORTEN_BUILD_BENCHMARKS "Build the C++ benchmarks" OFF)
option(CORTEN_BUILD_FUZZERS "Build the fuzz targets, which need Clang" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "Corten needs GCC 16 or later, and ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}.")
endif()

set(CMAKE_C_STANDARD 23)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
# No contraction, so that the bits do not depend on where a compiler chooses to fuse.
add_compile_options(-Wall -Wextra -Wno-psabi -ffp-contract=off -fno-math-errno -ffunction-sections -fdata-sections)

# GCC takes the files of a unity build for headers.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
# Only the kernels gain from -O3; elsewhere it costs build time and size.
add_compile_options($<$<CONFIG:Release>:-O2>)

# The build tree is laid out as an installed one, so the command finds its libraries in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
if(NOT PROJECT_BINARY_DIR STREQUAL PROJECT_SOURCE_DIR)
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/include" "${PROJECT_BINARY_DIR}/include" SYMBOLIC)
endif()

include(cmake/Dependencies.cmake)
include(cmake/CortenAot.cmake)
add_subdirectory(src)
if(CORTEN_PORTABLE)
  include(cmake/Portable.cmake)
endif()

if(CORTEN_BUILD_TESTS OR CORTEN_BUILD_BENCHMARKS)
  add_subdirectory(tests/cpp/models)
endif()
if(CORTEN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(examples)
endif()
if(CORTEN_BUILD_FUZZERS)
  add_subdirectory(tests/fuzz)
endif()
if(CORTEN_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()

include(CMakePackageConfigHelpers)
write_basic_package_version_file(corten-config-version.cmake COMPATIBILITY SameMinorVersion)
install(DIRECTORY include/ DESTINATION include)
install(EXPORT corten-targets NAMESPACE corten:: DESTINATION lib/cmake/corten)
install(FILES cmake/corten-config.cmake cmake/CortenAot.cmake "${PROJECT_BINARY_DIR}/corten-config-version.cmake"
        DESTINATION lib/cmake/corten)
configure_file(cmake/corten.pc.in corten.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/corten.pc" DESTINATION lib/pkgconfig)
