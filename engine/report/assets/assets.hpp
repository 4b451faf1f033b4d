// The text of the style sheets and scripts in this folder. ../Assets.cmake defines them.
#pragma once

namespace lockstep::report {

extern const char* const kFigureStyle;
extern const char* const kPageStyle;
extern const char* const kPageScript;

}  // namespace lockstep::report
