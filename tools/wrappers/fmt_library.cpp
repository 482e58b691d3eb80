// Debian has no archive of fmt. Compiled from its headers, with every function kept, this is one.

#include <fmt/format.h>
