# Device code is compiled at run time, so its source is embedded in the library as a string.

function(_read_with_includes file result)
  cmake_path(NORMAL_PATH file)
  get_property(visited_files GLOBAL PROPERTY EMBEDDED_FILES)
  if(file IN_LIST visited_files)
    set(${result} "" PARENT_SCOPE)
    return()
  endif()
  set_property(GLOBAL APPEND PROPERTY EMBEDDED_FILES "${file}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}")
  file(READ "${file}" text)
  string(REPLACE "#pragma once" "" text "${text}")
  cmake_path(GET file PARENT_PATH directory)
  while(text MATCHES "#include \"([^\"]+)\"")
    set(directive "${CMAKE_MATCH_0}")
    _read_with_includes("${directory}/${CMAKE_MATCH_1}" included_text)
    string(REPLACE "${directive}" "${included_text}" text "${text}")
  endwhile()
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

# Writes `output`, which defines doob::`name` as the text of `file`, with each include inlined once.
function(embed_source file name output)
  set_property(GLOBAL PROPERTY EMBEDDED_FILES "")
  _read_with_includes("${file}" text)
  # Comments contain non-ASCII characters, which a vendor's compiler may reject.
  string(REGEX REPLACE "[^\n -~]+" "?" text "${text}")
  file(CONFIGURE OUTPUT "${output}" @ONLY CONTENT
    "namespace doob {\nextern const char* const @name@ = R\"source(@text@)source\";\n}\n")
endfunction()
