#include "apps/report/page.hpp"

namespace lockstep {

std::string render_report(const ReportPage& /*page*/) { return "<!doctype html>\n<title>Lockstep</title>\n"; }

}  // namespace lockstep
