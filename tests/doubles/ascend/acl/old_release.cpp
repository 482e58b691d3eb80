// A CANN before 8.5, which starts but cannot load from memory.

extern "C" [[gnu::visibility("default")]] int aclInit(const char* /*configuration*/) { return 0; }
