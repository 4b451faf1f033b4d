# The Python package, with the library of this build. These show as skipped unless python3 has PyTorch and pytest.
if(LOCKSTEP_SANITIZE)
  return()  # a sanitizer's runtime cannot be loaded into Python
endif()

set(pytest sh -c "python3 -c 'import torch, pytest' 2>/dev/null || exit 77 && \
exec python3 -B -m pytest -p no:cacheprovider \"$@\"" pytest)
add_test(NAME python.cpu COMMAND ${pytest} -m "not gpu" ${CMAKE_CURRENT_LIST_DIR})
add_test(NAME python.gpu COMMAND sh -c "nvidia-smi -L >/dev/null 2>&1 || exit 77 && exec \"$@\"" gpu
  ${pytest} -m gpu ${CMAKE_CURRENT_LIST_DIR})
set_tests_properties(python.cpu python.gpu PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900
  ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;LOCKSTEP_PROGRAMS=${PROJECT_BINARY_DIR};OMP_NUM_THREADS=1")
set_tests_properties(python.cpu PROPERTIES LABELS python COST 100)  # it starts first, beside the short tests
set_tests_properties(python.gpu PROPERTIES LABELS gpu RUN_SERIAL ON SKIP_REGULAR_EXPRESSION "= [0-9]+ skipped")
