set(PYPREP_GTEST_SOURCES "" CACHE PATH "Build GoogleTest from here, as a cross build must")
if(PYPREP_GTEST_SOURCES)
  set(BUILD_GMOCK OFF)
  add_subdirectory(${PYPREP_GTEST_SOURCES} googletest EXCLUDE_FROM_ALL)
else()
  find_package(GTest REQUIRED)
endif()
include(GoogleTest)

file(GLOB test_sources CONFIGURE_DEPENDS *.cpp)
foreach(core IN LISTS runnable_cores)
  add_executable(test_${core} ${test_sources})
  target_link_libraries(test_${core} PRIVATE ${core} GTest::gtest_main)
  # Parsing Eigen once, and optimising the reference formulas lightly, keeps this build short.
  set_target_properties(test_${core} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(test_${core} PRIVATE $<$<NOT:$<CXX_COMPILER_ID:MSVC>>:-O1>)
  gtest_discover_tests(test_${core} TEST_PREFIX ${core}. DISCOVERY_MODE PRE_TEST
                       DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 600)
endforeach()
