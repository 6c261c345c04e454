# Uses ccache where it is installed. Paths are made relative, so every build folder at build/NAME
# shares its objects with the others, whatever the checkout and the Python environment.
find_program(CCACHE ccache)
if(NOT CCACHE OR NOT UNIX OR CMAKE_CXX_COMPILER_LAUNCHER)
  return()
endif()
set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})

# pip unpacks build requirements under a new name each time; a link gives their headers a fixed one.
function(link_headers target name)
  get_target_property(folders ${target} INTERFACE_INCLUDE_DIRECTORIES)
  list(GET folders 0 folder)
  file(CREATE_LINK ${folder} ${PROJECT_BINARY_DIR}/${name} SYMBOLIC)
  set_property(TARGET ${target} PROPERTY INTERFACE_INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/${name})
endfunction()

link_headers(Eigen3::Eigen eigen)
if(PYPREP_PYTHON)
  link_headers(pybind11::pybind11_headers pybind)
endif()
