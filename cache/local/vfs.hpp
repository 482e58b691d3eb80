#pragma once

// A SQLite VFS over descriptors that the caller has opened. It only reads and writes them.
//
// SQLite's own VFS is unsafe inside someone else's process. Its POSIX locks vanish when any code in
// the process closes the file, and it maps the log's index, so that truncating that file kills the
// process with SIGBUS. This one takes no lock and maps nothing. DatabaseFiles does the locking.

#include <string>

namespace stoker::cache {

// Registers the VFS at the first call.
const char* vfs_name();
// The file name under which the VFS finds these descriptors. A `log` of -1 reads as empty.
std::string vfs_file_name(int database, int log);
// The errno of this thread's last failed read or write, or 0. It is reset by the call.
int take_vfs_errno();

}  // namespace stoker::cache
