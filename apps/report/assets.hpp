// The text of figure.css, page.css and page.js. Assets.cmake defines them.
#pragma once

namespace lockstep::report {

extern const char* const kFigureStyle;
extern const char* const kPageStyle;
extern const char* const kPageScript;

}  // namespace lockstep::report
