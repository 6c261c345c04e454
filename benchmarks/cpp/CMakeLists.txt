find_package(benchmark REQUIRED)

list(GET runnable_cores -1 best_core)
add_executable(kernels kernels.cpp machine.cpp)
target_link_libraries(kernels PRIVATE ${best_core} benchmark::benchmark)
