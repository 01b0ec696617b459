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
