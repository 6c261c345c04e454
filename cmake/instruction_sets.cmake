# Turns PYPREP_ISAS into `built_isas`, and lists those that this machine runs in `runnable_isas`.
include(CheckCXXSourceRuns)

set(all_isas baseline)
set(runnable_isas baseline)

function(add_isa isa feature)
  set(all_isas ${all_isas} ${isa} PARENT_SCOPE)
  if(NOT CMAKE_CROSSCOMPILING AND NOT MSVC)
    check_cxx_source_runs("int main() { return !__builtin_cpu_supports(\"${feature}\"); }"
                          PYPREP_HAS_${feature})
  endif()
  if(PYPREP_HAS_${feature})
    set(runnable_isas ${runnable_isas} ${isa} PARENT_SCOPE)
  endif()
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  add_isa(x86-64-v3 avx2)
  add_isa(x86-64-v4 avx512vl)
endif()

if(PYPREP_ISAS STREQUAL "all")
  set(built_isas ${all_isas})
elseif(PYPREP_ISAS STREQUAL "runnable")
  set(built_isas ${runnable_isas})
elseif(PYPREP_ISAS STREQUAL "native")
  list(GET runnable_isas -1 built_isas)
else()
  set(built_isas ${PYPREP_ISAS})
endif()
foreach(isa IN LISTS built_isas)
  if(NOT isa IN_LIST all_isas)
    message(FATAL_ERROR "PYPREP_ISAS must be all, runnable, native or some of ${all_isas}; "
                        "got ${isa}.")
  endif()
endforeach()
