stoker_test(conformance stoker ${CMAKE_DL_LIBS})
add_dependencies(test_conformance stand_in_cuda stand_in_cann)

# The test above is for `host`. subject.hpp explains the names.
foreach(subject host-dav-2201 host-dav-3510 stand-in-cuda
                stand-in-cann-8.5-dav-2201 stand-in-cann-9.2-dav-2201 stand-in-cann-9.2-dav-3510)
  add_test(NAME conformance.${subject} COMMAND test_conformance)
  set_tests_properties(conformance.${subject} PROPERTIES
    TIMEOUT 1500
    ENVIRONMENT CONFORMANCE_SUBJECT=${subject})
endforeach()
