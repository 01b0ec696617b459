# Each layer is a target that sees the public headers, its own, and those of the layers that it USES.
# An include that crosses the layers the wrong way is not found. Its files are compiled several at a
# time, because the standard library's headers and templates would take most of each one's time.
function(corten_layer name)
  cmake_parse_arguments(arg "" "" "USES;NEEDS" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cc)
  set(headers "${PROJECT_BINARY_DIR}/layers/${name}")
  file(MAKE_DIRECTORY "${headers}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/${name}" "${headers}/${name}" SYMBOLIC)
  add_library(corten_layer_${name} OBJECT ${sources})
  target_include_directories(corten_layer_${name} PUBLIC "${headers}" "${PROJECT_SOURCE_DIR}/include")
  target_compile_definitions(corten_layer_${name} PRIVATE CORTEN_ARCHITECTURE="${CMAKE_SYSTEM_PROCESSOR}")
  list(TRANSFORM arg_USES PREPEND corten_layer_)
  list(TRANSFORM arg_NEEDS PREPEND corten_)
  target_link_libraries(corten_layer_${name} PUBLIC ${arg_USES} PRIVATE ${arg_NEEDS})
  set_target_properties(corten_layer_${name} PROPERTIES OPTIMIZE_DEPENDENCIES ON UNITY_BUILD ON)
endfunction()

corten_layer(base)
corten_layer(host USES base)
corten_layer(device USES host)
corten_layer(kernels USES host NEEDS highway)
corten_layer(runtime USES device kernels)
corten_layer(graph USES base)
corten_layer(onnx USES graph NEEDS protozero)
corten_layer(compiler USES graph runtime)
corten_layer(api USES compiler onnx NEEDS protozero xxhash)
corten_layer(tools USES base NEEDS json)
corten_layer(c USES base)

# Highway includes each vector source again by name, and the loops around them are tuned file by file.
set_target_properties(corten_layer_kernels PROPERTIES UNITY_BUILD OFF)

file(READ tools/profile_page.html page)
file(CONFIGURE OUTPUT page/profile_page.h @ONLY
     CONTENT "inline constexpr const char* kProfilePage = R\"html(@page@)html\";\n")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS tools/profile_page.html)
target_include_directories(corten_layer_tools SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/page")

# Lowerings, passes and reports are many and each runs briefly, so their size counts more than their speed.
target_compile_options(corten_layer_onnx PRIVATE $<$<CONFIG:Release>:-Os>)
target_compile_options(corten_layer_compiler PRIVATE $<$<CONFIG:Release>:-Os>)
target_compile_options(corten_layer_tools PRIVATE $<$<CONFIG:Release>:-Os>)
target_compile_options(corten_layer_kernels PRIVATE $<$<CONFIG:Release>:-O3>)
set_property(SOURCE api/info.cc TARGET_DIRECTORY corten_layer_api PROPERTY COMPILE_DEFINITIONS
             CORTEN_BUILD_SETTINGS="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}, $<CONFIG>")

# These are unrolled by hand, so -O3 only makes them larger. Packing scalars into vectors would take the
# registers that the tiles' sums need. GCC interleaves independent chains only when asked.
file(GLOB vector_sources kernels/simd/*.cc)
set_property(SOURCE ${vector_sources} APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O2> -fno-tree-slp-vectorize)
set_property(SOURCE kernels/simd/map.cc kernels/simd/reduce.cc kernels/simd/rows.cc kernels/simd/query_lanes.cc
             APPEND PROPERTY COMPILE_OPTIONS
             $<$<CXX_COMPILER_ID:GNU>:-fschedule-insns -fsched-pressure>)
# Fully instrumented, each unrolled routine takes minutes to compile. Their accesses are still checked.
if(CMAKE_BUILD_TYPE STREQUAL "Sanitized")
  set_property(SOURCE ${vector_sources} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=undefined,fuzzer-no-link
               -fno-sanitize-address-use-after-scope  -fsanitize-address-outline-instrumentation -Qunused-arguments)
endif()
# The compiler is a small part of the tests' time and most of the build's. Fuzzers need its speed.
if(CMAKE_BUILD_TYPE STREQUAL "Sanitized" AND NOT CORTEN_BUILD_FUZZERS)
  foreach(layer graph onnx compiler api tools c)
    target_compile_options(corten_layer_${layer} PRIVATE -O0)
  endforeach()
endif()
# s390x has vectors only from z13 on, and float32 ones from z14. These files run only on such a CPU.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "s390x")
  set_property(SOURCE ${vector_sources} APPEND PROPERTY COMPILE_OPTIONS -march=z14 -mzvector)
endif()

file(GLOB_RECURSE meaning CONFIGURE_DEPENDS
     base/* compiler/* graph/* kernels/* onnx/* runtime/* "${PROJECT_SOURCE_DIR}/include/corten/aot.h")
list(FILTER meaning INCLUDE REGEX "\\.(cc|h)$")
add_custom_command(
  OUTPUT build_id.cc
  COMMAND ${CMAKE_COMMAND} -DVERSION=${PROJECT_VERSION} -DOUTPUT=build_id.cc "-DFILES=${meaning}"
          -P "${PROJECT_SOURCE_DIR}/cmake/BuildId.cmake"
  DEPENDS ${meaning} "${PROJECT_SOURCE_DIR}/cmake/BuildId.cmake"
  VERBATIM)
target_sources(corten_layer_runtime PRIVATE build_id.cc)

function(corten_library target kind exported)
  add_library(${target} ${kind})
  add_library(corten::${exported} ALIAS ${target})
  foreach(layer ${ARGN})
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:corten_layer_${layer}>)
  endforeach()
  target_include_directories(${target} INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
                             $<INSTALL_INTERFACE:include>)
  target_compile_features(${target} INTERFACE cxx_std_20)
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${exported})
  install(TARGETS ${target} EXPORT corten-targets DESTINATION lib)
endfunction()

# An ahead-of-time program links only the first.
set(runtime_layers base host device kernels runtime)
set(upper_layers graph onnx compiler api tools c)
corten_library(corten_runtime STATIC runtime ${runtime_layers})
target_link_options(corten_runtime INTERFACE -pthread LINKER:--gc-sections)
corten_library(corten STATIC corten ${upper_layers})
target_link_libraries(corten PUBLIC corten_runtime)
# As one object it holds each template once, which keeps the wheel under 5 MB.
if(SKBUILD)
  add_custom_command(
    TARGET corten POST_BUILD
    COMMAND ${CMAKE_LINKER} -r --whole-archive $<TARGET_FILE:corten> -o corten.o
    COMMAND ${CMAKE_STRIP} --strip-unneeded corten.o
    COMMAND ${CMAKE_COMMAND} -E rm $<TARGET_FILE:corten>
    COMMAND ${CMAKE_AR} rcs $<TARGET_FILE:corten> corten.o
    VERBATIM)
endif()

# The command and the Python module share this one, and have their own copy of the base layer.
corten_library(corten_shared SHARED shared ${runtime_layers} ${upper_layers})
set_target_properties(corten_shared PROPERTIES OUTPUT_NAME corten LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib"
                                               LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
target_link_options(corten_shared PRIVATE -pthread LINKER:--gc-sections,-Bsymbolic-functions
                    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
function(corten_front target library_folder)
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:corten_layer_base>)
  target_link_libraries(${target} PRIVATE corten_shared)
  target_link_options(${target} PRIVATE LINKER:--gc-sections)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/${library_folder}")
endfunction()

if(CORTEN_BUILD_CLI)
  corten_layer(cli USES base NEEDS cli11 json stb)
  # Only pictures take the command's own time.
  target_compile_options(corten_layer_cli PRIVATE $<$<CONFIG:Release>:-Os>)
  set_source_files_properties(cli/picture.cc cli/stb.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
  add_executable(corten_cli $<TARGET_OBJECTS:corten_layer_cli>)
  add_executable(corten::cli ALIAS corten_cli)
  corten_front(corten_cli ../lib)
  set_target_properties(corten_cli PROPERTIES OUTPUT_NAME corten EXPORT_NAME cli)
  install(TARGETS corten_cli EXPORT corten-targets DESTINATION bin)
endif()

if(CORTEN_BUILD_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
  execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  find_package(nanobind CONFIG REQUIRED)
  file(GLOB sources CONFIGURE_DEPENDS python/*.cc)
  nanobind_add_module(_corten NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
  set_target_properties(_corten PROPERTIES UNITY_BUILD ON)
  target_include_directories(_corten PRIVATE .)
  target_link_libraries(_corten PRIVATE Python::NumPy)
  corten_front(_corten lib)
  install(TARGETS _corten DESTINATION .)

  # build/python/corten is the package, ready to import.
  set(package "${PROJECT_BINARY_DIR}/python/corten")
  set_target_properties(_corten PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
  file(MAKE_DIRECTORY "${package}")
  file(GLOB package_files CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/python/corten/*.py")
  foreach(file ${package_files} "${PROJECT_BINARY_DIR}/bin")
    get_filename_component(name "${file}" NAME)
    file(CREATE_LINK "${file}" "${package}/${name}" SYMBOLIC)
  endforeach()
endif()
