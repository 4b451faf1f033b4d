# report.html in headless Chromium. It shows as skipped without Node.js, Chromium or `npm ci`.
set(script ${CMAKE_CURRENT_LIST_DIR}/report.test.mjs)
add_test(NAME browser.report COMMAND sh -c "command -v node >/dev/null || exit 77; exec node \"$0\"" ${script})
set_tests_properties(browser.report PROPERTIES LABELS browser SKIP_RETURN_CODE 77 TIMEOUT 600
  ENVIRONMENT "LOCKSTEP_PROGRAMS=${PROJECT_BINARY_DIR};LOCKSTEP_MPIRUN=${mpirun_line}")
