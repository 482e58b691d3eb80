# find_package(Stoker) gives Stoker::shared, and Stoker::stoker as another name for it.
# With COMPONENTS static it gives Stoker::static too.

include(${CMAKE_CURRENT_LIST_DIR}/StokerShared.cmake)
if(NOT TARGET Stoker::stoker)
  add_library(Stoker::stoker INTERFACE IMPORTED)
  set_target_properties(Stoker::stoker PROPERTIES INTERFACE_LINK_LIBRARIES Stoker::shared)
endif()

foreach(_stoker_component IN LISTS Stoker_FIND_COMPONENTS)
  if(_stoker_component STREQUAL "static")
    include(${CMAKE_CURRENT_LIST_DIR}/dependencies.cmake)
    include(${CMAKE_CURRENT_LIST_DIR}/StokerStatic.cmake)
  endif()
  if(TARGET Stoker::${_stoker_component})
    set(Stoker_${_stoker_component}_FOUND TRUE)
  elseif(Stoker_FIND_REQUIRED_${_stoker_component})
    set(Stoker_FOUND FALSE)
    set(Stoker_NOT_FOUND_MESSAGE
        "Stoker has no component '${_stoker_component}'; it has 'shared' and 'static'")
  endif()
endforeach()
unset(_stoker_component)
