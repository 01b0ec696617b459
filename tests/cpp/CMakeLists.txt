add_library(corten_gtest STATIC "${googletest_FOLDER}/googletest/src/gtest-all.cc"
            "${googletest_FOLDER}/googletest/src/gtest_main.cc")
target_include_directories(corten_gtest SYSTEM PUBLIC "${googletest_FOLDER}/googletest/include"
                           PRIVATE "${googletest_FOLDER}/googletest")
target_compile_options(corten_gtest PRIVATE -w -O0)

# The tests' own code is not optimised, which halves their build time.
add_library(corten_test_support STATIC support.cc)
target_compile_options(corten_test_support PUBLIC -O0)
target_link_libraries(corten_test_support PUBLIC corten_onnx_writer corten_gtest)

file(GLOB sources CONFIGURE_DEPENDS *_test.cc)
list(FILTER sources EXCLUDE REGEX /pool_test.cc)
add_executable(corten_tests ${sources})
target_compile_definitions(corten_tests PRIVATE CORTEN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(corten_tests PRIVATE corten_test_support corten_json)
set_target_properties(corten_tests PROPERTIES UNITY_BUILD ON)
add_test(NAME corten_tests COMMAND corten_tests --gtest_brief=1)

corten_add_test_model(corten_tests perceptron CLASS aot::Perceptron OPTIONS --max-shape batch=5)
corten_add_test_model(corten_tests nonzero CLASS aot::NonZero OPTIONS --max-shape x=4,6)
corten_add_test_model(corten_tests collatz CLASS aot::deep::Collatz OPTIONS --data-bytes 4096)

add_executable(corten_pool_tests pool_test.cc)
target_compile_options(corten_pool_tests PRIVATE -O0)
target_link_libraries(corten_pool_tests PRIVATE corten_layer_base corten_layer_host corten_layer_device corten_gtest)
target_link_options(corten_pool_tests PRIVATE -pthread LINKER:--gc-sections)
add_test(NAME corten_pool_tests COMMAND corten_pool_tests --gtest_brief=1)

add_executable(corten_faulty_kernel faulty_kernel.cc)
target_link_libraries(corten_faulty_kernel PRIVATE corten_test_support)
target_link_options(corten_faulty_kernel PRIVATE LINKER:--wrap=corten_kernel_norm)
add_test(NAME corten_faulty_kernel COMMAND corten_faulty_kernel --gtest_brief=1)

# Programs of their own, because they replace the allocator, as a sanitizer also does.
if(NOT CMAKE_BUILD_TYPE STREQUAL "Sanitized")
  add_executable(corten_failing_allocations failing_allocations.cc)
  target_link_libraries(corten_failing_allocations PRIVATE corten_test_support)
  add_test(NAME corten_failing_allocations COMMAND corten_failing_allocations --gtest_brief=1)

  add_executable(corten_quiet_runs quiet_runs.cc)
  target_link_libraries(corten_quiet_runs PRIVATE corten_test_support ${CMAKE_DL_LIBS})
  set_target_properties(corten_quiet_runs PROPERTIES CXX_VISIBILITY_PRESET default)
  add_test(NAME corten_quiet_runs COMMAND corten_quiet_runs --gtest_brief=1)
  corten_add_test_model(corten_quiet_runs perceptron CLASS quiet::Perceptron OPTIONS --max-shape batch=3)
  corten_add_test_model(corten_quiet_runs encoder_layer CLASS quiet::Encoder OPTIONS --max-shape x=3,30,32)
  corten_add_test_model(corten_quiet_runs small_resnet CLASS quiet::ResNet OPTIONS --max-shape x=1,3,40,40)
  corten_add_test_model(corten_quiet_runs nonzero CLASS quiet::NonZero OPTIONS --shape x=4,6)
  corten_add_test_model(corten_quiet_runs collatz CLASS quiet::Collatz OPTIONS --data-bytes 8192)
endif()
