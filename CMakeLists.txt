cmake_minimum_required(VERSION 3.21)
project(OpenMMDoob LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN")
list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(OpenMM REQUIRED)
find_package(Threads REQUIRED)

add_compile_options(-Wall -Wextra)
add_subdirectory(plugin)

configure_file(cmake/_build.py.in _build.py)
install(FILES "${PROJECT_BINARY_DIR}/_build.py" DESTINATION .)
install(TARGETS OpenMMDoob _native LIBRARY DESTINATION .)
