# The benchmarks reach below the public API, to compare it with the kernels called by hand.
add_executable(corten_bench native.cc )
target_include_directories(corten_bench PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(corten_bench PRIVATE corten_onnx_writer)
corten_add_test_model(corten_bench perceptron CLASS generated::Mlp OPTIONS --shape batch=1)

find_library(CORTEN_HWLOC hwloc)
if(CORTEN_HWLOC)
  add_executable(corten_bench_topology topology.cc)
  target_link_libraries(corten_bench_topology PRIVATE corten "${CORTEN_HWLOC}")
endif()

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_library(avx2_only MODULE avx2_only.cc)
  set_target_properties(avx2_only PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bench")
endif()
