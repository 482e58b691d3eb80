#pragma once

#include <cstdio>

// The standby compiler's side of the library. In any other process these do nothing.

namespace stoker::action::preload {

// Makes this front end a standby. Only the standby returns, in a session of its own.
void become_standby(const char* orders_file);
// Ends this front end if the broker has its work done by a standby.
void ask_broker(const char* address);

// Null unless `path` is a standby's input.
FILE* open_standby_input(const char* path);
// Pauses if `path` is a standby's input, and then returns in each forked compiler.
void pause_before_opening(const char* path);
// The file that stat() looks at for `path`.
const char* file_behind(const char* path);
// Null, but for a standby that has yet to pause.
const char* standby_directory();
// A standby whose log has a gap must not serve.
void end_if_standby();

// Of library.cpp: a forked compiler is observed as part of the compile that it answers.
void switch_log(const char* path);

}  // namespace stoker::action::preload
