# Finds the headers and library of the OpenMM that Python_EXECUTABLE imports, from pip or conda.
# Defines the target OpenMM::OpenMM, and OpenMM_VERSION as major.minor.
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
          "import openmm.version as v; print(v.openmm_library_path, *v.short_version.split('.')[:2], sep=';', end='')"
  OUTPUT_VARIABLE _openmm_info
  COMMAND_ERROR_IS_FATAL ANY)
list(POP_FRONT _openmm_info _openmm_library_directory)
list(JOIN _openmm_info "." OpenMM_VERSION)

find_path(OpenMM_INCLUDE_DIR OpenMM.h PATHS "${_openmm_library_directory}/../include" NO_DEFAULT_PATH NO_CACHE)
find_library(OpenMM_LIBRARY OpenMM PATHS "${_openmm_library_directory}" NO_DEFAULT_PATH NO_CACHE)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(OpenMM REQUIRED_VARS OpenMM_LIBRARY OpenMM_INCLUDE_DIR
                                  VERSION_VAR OpenMM_VERSION)

add_library(OpenMM::OpenMM SHARED IMPORTED)
set_target_properties(OpenMM::OpenMM PROPERTIES
  IMPORTED_LOCATION "${OpenMM_LIBRARY}"
  INTERFACE_INCLUDE_DIRECTORIES "${OpenMM_INCLUDE_DIR};${OpenMM_INCLUDE_DIR}/openmm/reference")
