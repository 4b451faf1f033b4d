// A forecast as text, as JSON and as a page.
#pragma once

#include "engine/forecast/forecast.hpp"
#include "engine/io/json.hpp"
#include "engine/report/page.hpp"

namespace lockstep::diagnose {

std::string forecast_text(const Forecast& forecast);
Json forecast_json(const Forecast& forecast);
ReportPage forecast_page(const Forecast& forecast, const std::string& job);

}  // namespace lockstep::diagnose
