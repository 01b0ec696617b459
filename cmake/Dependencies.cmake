# Finds each library on the system, and otherwise gets it: from the machine's package manager where
# that works, else as a pinned upstream release. Packages are unpacked in CORTEN_DEPS_DIR, so this
# needs no privileges and changes nothing outside that folder.
#
# All but GoogleTest are used as headers. Each gets a folder of links to its own files, because
# adding /usr/include itself would give a cross compiler the wrong C library.

include(FetchContent)

set(CORTEN_DEPS_DIR "${PROJECT_BINARY_DIR}/deps" CACHE PATH "Where missing libraries are put")
option(CORTEN_USE_SYSTEM_LIBRARIES "Look for libraries on the system before getting them" ON)

function(corten_unpack_debian package into)
  find_program(CORTEN_APT_GET apt-get NO_CMAKE_FIND_ROOT_PATH)
  if(NOT CORTEN_APT_GET)
    return()
  endif()
  set(state "${CORTEN_DEPS_DIR}/apt")
  set(apt "${CORTEN_APT_GET}" -qq -o "Dir::State::Lists=${state}/lists" -o "Dir::Cache=${state}")
  if(NOT EXISTS "${state}/updated")
    file(MAKE_DIRECTORY "${state}/lists/partial")
    execute_process(COMMAND ${apt} update RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
    if(NOT failed)
      file(TOUCH "${state}/updated")
    endif()
  endif()
  file(MAKE_DIRECTORY "${into}")
  execute_process(COMMAND ${apt} download ${package} WORKING_DIRECTORY "${into}" OUTPUT_QUIET ERROR_QUIET)
  file(GLOB archive "${into}/*.deb")
  if(archive)
    execute_process(COMMAND dpkg-deb -x ${archive} "${into}")
  endif()
endfunction()

function(corten_unpack_conda package into)
  find_program(CORTEN_CONDA NAMES micromamba mamba conda NO_CMAKE_FIND_ROOT_PATH)
  if(CORTEN_CONDA)
    execute_process(COMMAND "${CORTEN_CONDA}" create --yes --quiet --no-deps --prefix "${into}"
                            --override-channels --channel conda-forge ${package} OUTPUT_QUIET ERROR_QUIET)
  endif()
endfunction()

# Sets `folder` to the first place that holds the file FIND, with a line that matches MATCH if given.
macro(corten_look_in)
  foreach(prefix ${ARGN})
    foreach(suffix include include/stb single_include src/googletest .)
      set(candidate "${prefix}/${suffix}")
      if(NOT folder AND EXISTS "${candidate}/${arg_FIND}")
        file(STRINGS "${candidate}/${arg_FIND}" matches REGEX "${arg_MATCH}" LIMIT_COUNT 1)
        if(matches)
          get_filename_component(folder "${candidate}" ABSOLUTE)
        endif()
      endif()
    endforeach()
  endforeach()
endmacro()

# Sets <name>_FOLDER, and makes the target corten_<name> for the headers listed in USE.
function(corten_dependency name)
  cmake_parse_arguments(arg "" "FIND;MATCH;DEBIAN;CONDA;GIT;TAG" "USE" ${ARGN})
  if(NOT arg_MATCH)
    set(arg_MATCH ".")
  endif()
  set(home "${CORTEN_DEPS_DIR}/${name}")
  set(folder "")
  if(CORTEN_USE_SYSTEM_LIBRARIES)
    corten_look_in(${CMAKE_PREFIX_PATH} $ENV{CONDA_PREFIX} /usr/local /usr)
  endif()
  corten_look_in("${home}/debian/usr" "${home}/conda" "${home}/upstream")
  if(NOT folder AND arg_DEBIAN)
    message(STATUS "Getting ${name}: the package ${arg_DEBIAN}")
    corten_unpack_debian(${arg_DEBIAN} "${home}/debian")
    corten_look_in("${home}/debian/usr")
  endif()
  if(NOT folder AND arg_CONDA)
    message(STATUS "Getting ${name}: ${arg_CONDA} from conda-forge")
    corten_unpack_conda(${arg_CONDA} "${home}/conda")
    corten_look_in("${home}/conda")
  endif()
  if(NOT folder)
    message(STATUS "Getting ${name}: ${arg_GIT} at ${arg_TAG}")
    FetchContent_Populate(${name} QUIET GIT_REPOSITORY ${arg_GIT} GIT_TAG ${arg_TAG} GIT_SUBMODULES ""
                          SOURCE_DIR "${home}/upstream")
    corten_look_in("${home}/upstream")
  endif()
  if(NOT folder)
    message(FATAL_ERROR "Cannot find or get ${name}. Install it, and add its prefix to CMAKE_PREFIX_PATH.")
  endif()
  set(${name}_FOLDER "${folder}" PARENT_SCOPE)

  set(links "${PROJECT_BINARY_DIR}/headers/${name}")
  file(MAKE_DIRECTORY "${links}")
  foreach(entry ${arg_USE})
    file(CREATE_LINK "${folder}/${entry}" "${links}/${entry}" SYMBOLIC)
  endforeach()
  add_library(corten_${name} INTERFACE)
  target_include_directories(corten_${name} SYSTEM INTERFACE "${links}")
endfunction()

corten_dependency(highway FIND hwy/base.h MATCH "define HWY_MINOR ([4-9]|[1-9][0-9])" USE hwy
                  CONDA libhwy=1.4.0 GIT https://github.com/google/highway.git TAG 1.4.0)
corten_dependency(protozero FIND protozero/pbf_reader.hpp USE protozero
                  DEBIAN libprotozero-dev GIT https://github.com/mapbox/protozero.git TAG v1.7.1)
corten_dependency(xxhash FIND xxhash.h MATCH "define XXH_VERSION_MINOR +([89]|[1-9][0-9])" USE xxhash.h
                  DEBIAN libxxhash-dev CONDA xxhash GIT https://github.com/Cyan4973/xxHash.git TAG v0.8.3)

corten_dependency(json FIND nlohmann/json.hpp USE nlohmann DEBIAN nlohmann-json3-dev CONDA nlohmann_json
                  GIT https://github.com/nlohmann/json.git TAG v3.12.0)
if(CORTEN_BUILD_CLI)
  corten_dependency(cli11 FIND CLI/Version.hpp MATCH "define CLI11_VERSION_MAJOR 2" USE CLI
                    DEBIAN libcli11-dev CONDA cli11 GIT https://github.com/CLIUtils/CLI11.git TAG v2.7.2)
  corten_dependency(stb FIND stb_image_resize.h USE stb_image.h stb_image_resize.h DEBIAN libstb-dev
                    GIT https://github.com/nothings/stb.git TAG 8b5f1f37b5b75829fc72d38e7b5d4bcbf8a26d55)
endif()

if(CORTEN_BUILD_TESTS)
  # From source, so that cross and sanitizer builds get their own.
  corten_dependency(googletest FIND googletest/src/gtest-all.cc DEBIAN googletest
                    GIT https://github.com/google/googletest.git TAG v1.18.0)
endif()
